//! Says whose a finding in a team is.

use anyhow::Result;
use tokenledger_query::Views;

use super::Pass;
use crate::Finding;
use crate::wording::name;

/// What a finding is about: its kind and its key.
fn about(finding: &Finding) -> (&str, &String) {
    match &finding.limit {
        Some(limit) => ("account", &limit.account),
        None if finding.session_id.is_empty() => ("machine", &finding.machine),
        None => ("session", &finding.session_id),
    }
}

/// With `teams`, only the findings that are theirs are left.
pub(super) async fn name_owners(
    pass: &Pass<'_, impl Views>,
    findings: Vec<Finding>,
    teams: &[String],
) -> Result<Vec<Finding>> {
    if findings.is_empty() {
        return Ok(findings);
    }
    let owned = pass.reader.owners_of(findings.iter().map(|finding| about(finding).1)).await?;
    let named = findings.into_iter().filter_map(|mut finding| {
        let (kind, key) = about(&finding);
        let its = owned
            .iter()
            .find(|it| (&it.workspace, &*it.kind, &it.key) == (&finding.workspace, kind, key));
        let Some(its) = its else { return teams.is_empty().then_some(finding) };
        finding.details["owner"] = its.owner.as_str().into();
        finding.details["team"] = its.team.as_str().into();
        let team =
            if its.team.is_empty() { String::new() } else { format!(", {}", name(&its.team)) };
        finding.text += &format!("\nOwner: {}{team}.", name(&its.owner));
        let is_wanted = |team: &String| team.to_lowercase() == its.team.to_lowercase();
        (teams.is_empty() || teams.iter().any(is_wanted)).then_some(finding)
    });
    Ok(named.collect())
}
