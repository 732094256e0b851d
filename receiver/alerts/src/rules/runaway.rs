//! A session that uses a great deal in a short time.

use anyhow::{Result, ensure};
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{FRESH, Pass, dollars_above_zero};
use crate::calendar::{RANGE, between};
use crate::settings::RuleSettings;
use crate::wording::{counted, dollars, name, place};
use crate::{Finding, Views};

/// A session that is still running away is mentioned again after this long.
const REMINDER: SignedDuration = SignedDuration::from_hours(24);
/// A machine's clock may be a little ahead.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone)]
pub(super) struct Runaway {
    usd: f64,
    minutes: u16,
}

#[derive(Serialize, Deserialize)]
struct Session {
    #[serde(skip_serializing)]
    workspace: String,
    session_id: String,
    project: String,
    machine: String,
    requests: u64,
    value_usd: f64,
}

impl Runaway {
    pub(super) fn new(options: &mut RuleSettings) -> Result<Self> {
        let minutes = options.minutes.take().unwrap_or(60);
        ensure!((1..=1440).contains(&minutes), "`minutes` must be from 1 to 1440");
        Ok(Self { usd: dollars_above_zero(options.usd.take().unwrap_or(50.0))?, minutes })
    }

    pub(super) fn describe(&self) -> String {
        format!("a session uses {} in {}", dollars(self.usd), self.span())
    }

    pub(super) async fn check(&self, pass: &Pass<'_, impl Views>) -> Result<Vec<Finding>> {
        let select = format!(
            "SELECT workspace, session_id, project, machine, requests, value_usd \
             FROM sessions_between({RANGE}, filters = map()) WHERE session_id != '' \
             AND round(value_usd, 6) >= {{usd:Float64}} AND last_request >= now() - {}",
            FRESH.as_secs()
        );
        let since = pass.now - SignedDuration::from_mins(self.minutes.into());
        let select = between(select, since, pass.now + CLOCK_SLACK).bind("usd", self.usd);
        let finding = |session: Session| Finding {
            subject: session.session_id.clone(),
            since: pass.now - REMINDER,
            level: 0.0,
            title: format!("Runaway session{}", place(&session.project, &session.machine)),
            text: format!(
                "It has used {} in the last {}, in {}.\nLook into it with: tokenledger report session {}",
                dollars(session.value_usd),
                self.span(),
                counted(session.requests, "request"),
                name(&session.session_id)
            ),
            details: json!(session),
            workspace: session.workspace,
            machine: session.machine,
            session_id: session.session_id,
        };
        Ok(pass.views.rows(select).await?.into_iter().map(finding).collect())
    }

    fn span(&self) -> String {
        counted(self.minutes.into(), "minute")
    }
}
