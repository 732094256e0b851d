//! A machine whose exporter is no longer heard from.

use anyhow::{Result, ensure};
use serde_json::json;
use tokenledger_proto::wording::long_duration;
use tokenledger_query::Views;
use tokenledger_query::quality::QuietMachine;

use super::{Pass, second};
use crate::Finding;
use crate::settings::RuleSettings;
use crate::wording::name;

const WEEK_HOURS: f64 = 7.0 * 24.0;
/// Two heartbeats. Machines get this long to reach a receiver that was down or asleep.
const GRACE_HOURS: f64 = 10.0 / 60.0;

#[derive(Clone)]
pub(super) struct Silence {
    hours: f64,
    /// If any, only these are watched, and they need not have promised a heartbeat.
    machines: Vec<String>,
}

impl Silence {
    pub(super) fn new(options: &mut RuleSettings) -> Result<Self> {
        let hours = options.hours.take().unwrap_or(24.0);
        ensure!(
            hours > 0.0 && hours <= 3.0 * WEEK_HOURS,
            "`hours` must be above 0, and at most 504"
        );
        Ok(Self { hours, machines: options.machines.take().unwrap_or_default().0 })
    }

    pub(super) fn describe(&self) -> String {
        let who = if self.machines.is_empty() { "a machine" } else { &self.machines.join(" or ") };
        format!("{who} is silent for {}", long_duration(self.hours))
    }

    pub(super) async fn check(&self, pass: &Pass<'_, impl Views>) -> Result<Vec<Finding>> {
        let listened_hours = pass.now.duration_since(pass.listening_since).as_secs_f64() / 3600.0;
        if listened_hours < self.hours.min(GRACE_HOURS) {
            return Ok(Vec::new());
        }
        let machines = pass.reader.quiet_machines().await?;
        let finding = |row: QuietMachine| Finding {
            subject: row.machine.clone(),
            since: second(row.last_heard),
            title: format!(
                "{} has been silent for {}",
                name(&row.machine),
                long_duration(row.hours)
            ),
            text: format!(
                "Its exporter was last heard from at {}. If the machine is in use, run \
                 tokenledger doctor there.",
                pass.clock(second(row.last_heard), &row.workspace)
            ),
            details: json!({"machine": row.machine, "last_heard": second(row.last_heard), "hours": row.hours}),
            workspace: row.workspace,
            machine: row.machine,
            ..Finding::default()
        };
        Ok(machines.into_iter().filter(|row| self.is_silent(row)).map(finding).collect())
    }

    fn is_silent(&self, row: &QuietMachine) -> bool {
        let is_named = self.machines.contains(&row.machine);
        let allowed =
            if is_named || row.is_overdue { self.hours } else { self.hours.max(WEEK_HOURS) };
        // One that fell silent long ago, as in a restored backup, is no news.
        (is_named || self.machines.is_empty())
            && (allowed..allowed + WEEK_HOURS).contains(&row.hours)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_that_promised_nothing_gets_a_week_unless_it_is_named() {
        let is_silent = |named: &[&str], hours, is_overdue| {
            let machines = named.iter().map(|name| name.to_string()).collect();
            let (workspace, last_heard) = Default::default();
            let row =
                QuietMachine { workspace, machine: "a".into(), last_heard, hours, is_overdue };
            Silence { hours: 24.0, machines }.is_silent(&row)
        };
        assert!(is_silent(&[], 25.0, true) && !is_silent(&[], 23.0, true));
        assert!(is_silent(&[], 170.0, false) && !is_silent(&[], 160.0, false));
        assert!(is_silent(&["a"], 25.0, false) && !is_silent(&["b"], 25.0, true));
        assert!(!is_silent(&[], 200.0, true));
    }
}
