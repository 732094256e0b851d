//! A session that uses a great deal in a short time.

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tokenledger_proto::wording::{counted, usd};
use tokenledger_query::sessions::{Session, SortKey};
use tokenledger_query::{Order, Views};

use super::{FRESH, Pass, dollars_above_zero};
use crate::Finding;
use crate::settings::RuleSettings;
use crate::wording::{name, place};

/// A session that is still running away is mentioned again after this long.
const REMINDER: SignedDuration = SignedDuration::from_hours(24);
/// A machine's clock may be a little ahead.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone)]
pub(super) struct Runaway {
    usd: f64,
    minutes: u16,
}

impl Runaway {
    pub(super) fn new(options: &mut RuleSettings) -> Result<Self> {
        let minutes = options.minutes.take().unwrap_or(60);
        ensure!((1..=1440).contains(&minutes), "`minutes` must be from 1 to 1440");
        Ok(Self { usd: dollars_above_zero(options.usd.take().unwrap_or(50.0))?, minutes })
    }

    pub(super) fn describe(&self) -> String {
        format!("a session uses {} in {}", usd(self.usd), self.span())
    }

    pub(super) async fn check(&self, pass: &Pass<'_, impl Views>) -> Result<Vec<Finding>> {
        let since = pass.now - SignedDuration::from_mins(self.minutes.into());
        let reader = pass.reader.between(since, pass.now + CLOCK_SLACK);
        let mut findings = Vec::new();
        pass.fires_after(self.usd, f64::INFINITY);
        for session in reader.sessions(SortKey::Value, Order::Desc).await? {
            let is_active = session.last_request.utc >= pass.now - FRESH;
            let left = self.usd - session.amounts.value_usd.unwrap_or(0.0);
            match self.finding(session, pass.now).filter(|_| is_active) {
                Some(finding) => findings.push(finding),
                None => pass.fires_after(left, f64::INFINITY),
            }
        }
        Ok(findings)
    }

    fn finding(&self, session: Session, now: Timestamp) -> Option<Finding> {
        let Session { workspace, session_id, project, machine, amounts, .. } = session;
        let value = amounts.value_usd.filter(|value| (value * 1e6).round() / 1e6 >= self.usd)?;
        Some(Finding {
            subject: session_id.clone(),
            since: now - REMINDER,
            level: 0.0,
            title: format!("Runaway session{}", place(&project, &machine)),
            text: format!(
                "It has used {} in the last {}, in {}.\nLook into it with: tokenledger report session {}",
                usd(value),
                self.span(),
                counted(amounts.requests, "request"),
                name(&session_id)
            ),
            details: json!({
                "session_id": session_id, "project": project, "machine": machine,
                "requests": amounts.requests, "value_usd": value,
            }),
            workspace,
            machine,
            session_id,
            limit: None,
        })
    }

    fn span(&self) -> String {
        counted(self.minutes.into(), "minute")
    }
}
