//! Whether an alert that was raised before makes a finding old news.

use jiff::Timestamp;
use serde::Deserialize;
use tokenledger_proto::forecast::SAME_RESET;
use tokenledger_query::Accounts;

use super::message::{Finding, Limit};

/// The last alert of one rule, subject and account.
#[derive(Deserialize)]
pub(super) struct Earlier {
    pub(super) workspace: String,
    pub(super) subject: String,
    account: String,
    is_codex: bool,
    /// Its number, level and Unix millisecond, and the reset that it named, if any.
    last: (u32, f64, i64, String),
}

impl Earlier {
    /// In this very pass.
    pub(super) fn raised(finding: &Finding, number: u32) -> Self {
        Self {
            workspace: finding.workspace.clone(),
            subject: finding.subject.clone(),
            account: finding.limit.as_ref().map(|it| it.account.clone()).unwrap_or_default(),
            is_codex: finding.limit.as_ref().is_some_and(|it| it.is_codex),
            last: (number, finding.level, i64::MAX, String::new()),
        }
    }

    pub(super) fn number(&self) -> u32 {
        self.last.0
    }

    pub(super) fn covers(&self, finding: &Finding, accounts: &Accounts) -> bool {
        let (_, level, millisecond, _) = self.last;
        let is_about_it = || match &finding.limit {
            Some(limit) => self.is_about(limit, accounts),
            None => self.subject == finding.subject,
        };
        millisecond >= finding.since.as_millisecond() && level >= finding.level && is_about_it()
    }

    /// An alert that names no account, or one that has been renamed since, is about its agent's only
    /// account, or else about whichever has a window with its reset.
    fn is_about(&self, limit: &Limit, accounts: &Accounts) -> bool {
        let rest = self.subject.strip_prefix(&limit.kind);
        let is_its_reset = || match (self.last.3.parse::<Timestamp>(), limit.resets_at) {
            (Ok(then), Some(now)) => then.duration_since(now).abs() <= SAME_RESET,
            (then, now) => then.is_err() && now.is_none(),
        };
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            && self.is_codex == limit.is_codex
            && (self.account == limit.account
                || !accounts.has(&self.workspace, &self.account)
                    && (!accounts.are_several_of(&self.workspace, self.is_codex) || is_its_reset()))
    }
}

#[cfg(test)]
mod tests {
    use tokenledger_query::Account;

    use super::*;

    const RESET: &str = "2026-08-12T15:00:00Z";

    /// Whether an alert with `subject` and `account` covers the five-hour window of `work`.
    fn covers((subject, account): (&str, &str), reset: &str, names: &[&str]) -> bool {
        let known = |name: &&str| Account { workspace: String::new(), name: (*name).into() };
        let mut accounts = Accounts::default();
        accounts.extend(&Vec::from_iter(names.iter().map(known)));
        let (kind, resets_at) = ("five_hour".into(), reset.parse().ok());
        let limit = Some(Limit { account: "work".into(), is_codex: false, kind, resets_at });
        let (subject, account, last) = (subject.into(), account.into(), (1, 0.0, 1, RESET.into()));
        Earlier { workspace: String::new(), subject, account, is_codex: false, last }
            .covers(&Finding { limit, ..Finding::default() }, &accounts)
    }

    #[test]
    fn an_alert_covers_its_own_account_whatever_that_was_called() {
        let (other_reset, both) = ("2026-08-12T16:00:00Z", ["home", "work"]);
        for unnamed in [("five_hour", ""), ("five_hour/old-name", "old-name")] {
            assert!(covers(unnamed, other_reset, &["work"]));
            assert!(covers(unnamed, RESET, &both));
            assert!(!covers(unnamed, other_reset, &both));
        }
        assert!(covers(("five_hour", "work"), other_reset, &both));
        assert!(!covers(("five_hour", "home"), RESET, &both));
        assert!(!covers(("seven_day/work", "work"), RESET, &both));
    }
}
