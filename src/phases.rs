//! The settings of the run report: its budget, and which subagents belong to which phase.

use serde::{Deserialize, Serialize};

use crate::config::Settings;

/// For each phase, words that an agent's type may contain.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Phases {
    plan: Vec<String>,
    build: Vec<String>,
    review: Vec<String>,
    other: Vec<String>,
}

impl Default for Phases {
    fn default() -> Self {
        let words = |words: &str| words.split(' ').map(str::to_owned).collect();
        Self {
            plan: words("plan architect design explore research"),
            build: words("build implement develop coder engineer worker fix"),
            review: words("review test verif audit critic"),
            other: Vec::new(),
        }
    }
}

impl Settings {
    /// In the form that the timeline views take.
    pub fn run_settings(&self) -> Vec<(&'static str, Vec<String>)> {
        let Phases { plan, build, review, other } = self.phases.clone();
        let minutes = self.run_budget_minutes.filter(|minutes| *minutes > 0);
        let budget = Vec::from_iter(minutes.map(|it| (u64::from(it) * 60_000).to_string()));
        vec![
            ("run_budget_ms", budget),
            ("plan", plan),
            ("build", build),
            ("review", review),
            ("other", other),
        ]
    }

    /// Those that this machine sets. For the rest a report follows the receiver.
    pub fn changed_run_settings(&self) -> Vec<(&'static str, Vec<String>)> {
        let (mut settings, defaults) = (self.run_settings(), Self::default().run_settings());
        settings.retain(|setting| !defaults.contains(setting));
        settings
    }
}
