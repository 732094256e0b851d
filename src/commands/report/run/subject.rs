//! Which session or run a report is about.

use anyhow::{Context, Result, bail, ensure};
use tokenledger_query::timeline::Subject;

use crate::commands::report::reporter::Reporter;
use crate::terminal::cell::{joined, shown_name};

pub async fn find(reporter: &Reporter<'_>, typed: &str) -> Result<Subject> {
    let typed = typed.trim().trim_end_matches(".jsonl");
    if typed.eq_ignore_ascii_case("latest") {
        return reporter.reader.latest_subject().await?.context(reporter.nothing_found());
    }
    let mut found = reporter.reader.find_subjects(typed).await?;
    ensure!(
        !found.is_empty(),
        "no session's or run's id starts with {typed:?}. `tokenledger report sessions` lists \
         sessions, and `tokenledger up --once` imports what is new"
    );
    if found.iter().any(|subject| subject.id != found[0].id) {
        let ids = joined(found.iter().map(|subject| shown_name(&subject.id)));
        bail!("several ids start with {typed:?}, such as {ids}");
    }
    let is_in_one = found.iter().all(|subject| subject.workspace == found[0].workspace);
    ensure!(is_in_one, "that id is in several workspaces; choose one with --workspace");
    Ok(found.remove(0))
}
