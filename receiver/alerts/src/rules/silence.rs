//! A machine whose exporter is no longer heard from.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Pass, iso};
use crate::settings::RuleSettings;
use crate::wording::{duration, name};
use crate::{Finding, Views};

const WEEK_HOURS: f64 = 7.0 * 24.0;
/// Two heartbeats. Machines get this long to reach a receiver that was down or asleep.
const GRACE_HOURS: f64 = 10.0 / 60.0;

#[derive(Clone)]
pub(super) struct Silence {
    hours: f64,
    /// If any, only these are watched, and they need not have promised a heartbeat.
    machines: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Machine {
    #[serde(skip_serializing)]
    workspace: String,
    machine: String,
    last_heard: Timestamp,
    hours: f64,
    #[serde(skip_serializing)]
    is_overdue: bool,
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
        format!("{who} is silent for {}", duration(self.hours))
    }

    pub(super) async fn check(&self, pass: &Pass<'_, impl Views>) -> Result<Vec<Finding>> {
        let listened_hours = pass.now.duration_since(pass.listening_since).as_secs_f64() / 3600.0;
        if listened_hours < self.hours.min(GRACE_HOURS) {
            return Ok(Vec::new());
        }
        let select = format!(
            "SELECT workspace, machine, {} AS last_heard, hours, is_overdue FROM quiet_machines AS q",
            iso("q.last_heard")
        );
        let machines: Vec<Machine> = pass.views.rows(select.into()).await?;
        let finding = |row: Machine| Finding {
            subject: row.machine.clone(),
            since: row.last_heard,
            title: format!("{} has been silent for {}", name(&row.machine), duration(row.hours)),
            text: format!(
                "Its exporter was last heard from at {}. If the machine is in use, run \
                 tokenledger doctor there.",
                pass.clock(row.last_heard, &row.workspace)
            ),
            details: json!(row),
            workspace: row.workspace,
            machine: row.machine,
            ..Finding::default()
        };
        Ok(machines.into_iter().filter(|row| self.is_silent(row)).map(finding).collect())
    }

    fn is_silent(&self, row: &Machine) -> bool {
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
            let row = Machine { workspace, machine: "a".into(), last_heard, hours, is_overdue };
            Silence { hours: 24.0, machines }.is_silent(&row)
        };
        assert!(is_silent(&[], 25.0, true) && !is_silent(&[], 23.0, true));
        assert!(is_silent(&[], 170.0, false) && !is_silent(&[], 160.0, false));
        assert!(is_silent(&["a"], 25.0, false) && !is_silent(&["b"], 25.0, true));
        assert!(!is_silent(&[], 200.0, true));
    }
}
