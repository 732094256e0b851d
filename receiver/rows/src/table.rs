//! The tables of usage, and how each spells what deleting, moving and expiring ask of all of them.

use super::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Table {
    Sessions,
    Requests,
    Tools,
    Metrics,
    Limits,
    Errors,
    SessionEvents,
    Timeline,
    Notes,
    Runs,
    Machines,
    Alerts,
}

impl Table {
    pub const ALL: [Self; 12] = {
        use Table::*;
        [
            Sessions,
            Requests,
            Tools,
            Metrics,
            Limits,
            Errors,
            SessionEvents,
            Timeline,
            Notes,
            Runs,
            Machines,
            Alerts,
        ]
    };

    fn name_and_columns(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::Sessions => ("session_facts", SessionRow::COLUMNS),
            Self::Requests => ("request_facts", RequestRow::COLUMNS),
            Self::Tools => ("tool_facts", ToolRow::COLUMNS),
            Self::Metrics => ("metric_facts", MetricRow::COLUMNS),
            Self::Limits => ("limit_facts", LimitRow::COLUMNS),
            Self::Errors => ("error_facts", ErrorRow::COLUMNS),
            Self::SessionEvents => ("session_event_facts", SessionEventRow::COLUMNS),
            Self::Timeline => ("timeline_facts", TimelineRow::COLUMNS),
            Self::Notes => ("note_facts", NoteRow::COLUMNS),
            Self::Runs => ("run_facts", RunRow::COLUMNS),
            Self::Machines => ("machine_facts", MachineRow::COLUMNS),
            Self::Alerts => ("alert_facts", AlertRow::COLUMNS),
        }
    }

    pub fn name(self) -> &'static str {
        self.name_and_columns().0
    }

    pub fn columns(self) -> &'static [&'static str] {
        self.name_and_columns().1
    }

    /// The time by which a row expires. Some events are renewed in place, such as a run.
    pub fn age(self) -> &'static str {
        if self.columns().contains(&"last_seen") { "greatest(ts, last_seen)" } else { "ts" }
    }

    /// The id of a row's session.
    pub fn session(self) -> &'static str {
        match self {
            Self::Sessions | Self::Tools | Self::Timeline | Self::Notes => "session_id",
            Self::Requests => "if(o_session != '', CAST(o_session AS String), t_origin.3)",
            Self::Metrics => "CAST(session_id AS String)",
            Self::Limits | Self::Errors | Self::SessionEvents | Self::Alerts => "origin.3",
            Self::Runs | Self::Machines => "''",
        }
    }
}
