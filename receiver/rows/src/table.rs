//! The tables of usage, and how each spells what deleting, moving and expiring ask of all of them.

/// Declares [`Table`] from each table's name and row.
macro_rules! tables {
    ($($table:ident = $name:literal of $row:ident,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Table { $($table),* }

        impl Table {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$table),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$table => $name),* }
            }

            pub fn columns(self) -> impl Iterator<Item = &'static str> {
                let fields = match self { $(Self::$table => <crate::$row as crate::Row>::COLUMNS),* };
                fields.iter().map(|field| field.trim_start_matches("r#"))
            }
        }
    };
}

tables! {
    Sessions = "session_facts" of SessionRow,
    Requests = "request_facts" of RequestRow,
    Tools = "tool_facts" of ToolRow,
    Metrics = "metric_facts" of MetricRow,
    Limits = "limit_facts" of LimitRow,
    Errors = "error_facts" of ErrorRow,
    SessionEvents = "session_event_facts" of SessionEventRow,
    Timeline = "timeline_facts" of TimelineRow,
    Notes = "note_facts" of NoteRow,
    Runs = "run_facts" of RunRow,
    Machines = "machine_facts" of MachineRow,
    Alerts = "alert_facts" of AlertRow,
}

impl Table {
    /// The time by which a row expires. Some events are renewed in place, such as a run.
    pub fn age(self) -> &'static str {
        if self.columns().any(|name| name == "last_seen") {
            "greatest(ts, last_seen)"
        } else {
            "ts"
        }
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
