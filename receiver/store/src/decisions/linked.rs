//! A call or a session can be stored under several ids, and is deleted or moved under all of them.

use anyhow::Result;

use super::selection::Selection;
use super::transfer::Claimant;
use crate::{DEFAULT_WORKSPACE, Store, quote, quoted};

impl Store {
    /// `selection`, with the other ids of its requests and sessions.
    pub(super) async fn with_linked(&self, selection: &Selection) -> Result<Selection> {
        self.catch_up().await?;
        let mut wider = selection.clone();
        let standing = match &selection.workspace {
            Some(name) => format!("FINAL WHERE is_live AND workspace = {}", quote(name)),
            None => "FINAL WHERE is_live".into(),
        };
        if !selection.sessions.is_empty() {
            let resumed = self.column::<String>(format!(
                "SELECT session_id FROM session_links {standing} AND resumed_as IN ({})",
                quoted(&selection.sessions)
            ));
            wider.sessions.extend(resumed.await?);
            let threads = self.column::<String>(format!(
                "SELECT DISTINCT t_agent.2 FROM request_facts WHERE t_sender = 'codex' \
                 AND t_agent.2 != '' AND t_origin.3 IN ({})",
                quoted(&selection.sessions)
            ));
            wider.sessions.extend(threads.await?);
        }
        if !selection.requests.is_empty() {
            let ids = quoted(&selection.stored_requests());
            let twins = self.column::<String>(format!(
                "SELECT if(is_copy, request_id, partner_id) FROM call_links {standing} AND partner_id != '' \
                 AND trimRight(if(is_copy, partner_id, request_id), '~') IN ({ids})"
            ));
            wider.requests.extend(twins.await?);
        }
        Ok(wider)
    }

    /// Telemetry that came without a token under a new session id, as after a resume, goes to the
    /// machine whose transcript has its requests.
    pub(crate) async fn move_resumed_sessions(&self, enrolled: &[String]) -> Result<()> {
        if self.workspaces().await?.iter().all(|workspace| workspace.name == DEFAULT_WORKSPACE) {
            return Ok(());
        }
        let is_stray = format!(
            "workspace = '{DEFAULT_WORKSPACE}' AND sources = 2 AND NOT has([{}], host.3)",
            quoted(enrolled)
        );
        let claims = self.column::<(Claimant, Vec<String>)>(format!(
            "SELECT (claimant, groupUniqArray(session)) FROM ( \
               WITH workspace != '{DEFAULT_WORKSPACE}' AND host.1 = 0 AND bitTest(sources, 0) AS is_claim \
               SELECT maxIf(o_session, {is_stray}) AS session, argMinIf((toString(workspace), host.3), host, is_claim) AS claimant \
               FROM request_facts WHERE (day, request_id) GLOBAL IN (SELECT day, request_id FROM request_facts WHERE {is_stray}) \
               GROUP BY day, request_id HAVING max(is_claim)) \
             WHERE session != '' AND session GLOBAL NOT IN (SELECT session_id FROM session_facts WHERE host.1 = 0) \
             GROUP BY claimant ORDER BY claimant"
        ));
        for ((workspace, machine), sessions) in claims.await? {
            self.move_sessions(&sessions, (&workspace, &machine), enrolled).await?;
        }
        Ok(())
    }
}
