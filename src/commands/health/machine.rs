//! The exporter, its transcripts and its queue.

use std::io::{self, Write};
use std::path::PathBuf;

use indicatif::HumanBytes;
use jiff::{SignedDuration, Timestamp};
use tokenledger_exporter::{Control, Options, Outbox, Status, Survey, survey};
use tokenledger_proto::wording::counted;

use super::finding::{Finding, ago};
use crate::commands::service;
use crate::config::Context;

const CHECK_THE_DISK: &str = "Free some space, or correct the directory's permissions";
const MAX_PROBLEMS: usize = 5;
/// A watcher that has not read a change this old is missing events.
const READ_WITHIN: SignedDuration = SignedDuration::from_mins(1);
const REJECTIONS_SHOWN_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);

pub(super) fn examine(context: &Context, options: &Options) -> Vec<Finding> {
    let (status, is_watched) =
        (Status::read(&options.dir), Control::new(&options.dir).is_watched());
    let mut findings = vec![exporter(context, &status, is_watched)];
    if let Some(problem) = status.settings_problem.as_ref().filter(|_| is_watched) {
        let finding =
            Finding::new("Settings", format!("the exporter keeps its earlier ones: {problem}"));
        findings.push(finding.fail("Correct that setting"));
    }
    if let Some(problem) = &status.saving_problem {
        findings.push(Finding::new("State", problem).fail(CHECK_THE_DISK));
    }
    match survey(options) {
        Ok(survey) => findings.extend(transcripts(&survey, is_watched)),
        Err(error) => findings.push(Finding::new("State", format!("{error:#}")).fail(format!(
            "Correct that, or delete `journal` in {}, which makes the exporter read everything again",
            options.dir.display()
        ))),
    }
    let outbox = Outbox::new(&options.dir);
    for finding in [queue(&outbox, &status, is_watched), set_aside(&outbox)] {
        findings.push(finding.unwrap_or_else(|error| {
            Finding::new("Queue", format!("cannot read {}: {error}", outbox.dir().display()))
                .fail(CHECK_THE_DISK)
        }));
    }
    if let Some(waiting) = outbox.waiting().queued().ok().filter(|waiting| !waiting.is_empty()) {
        let detail = format!(
            "{} that the receiver cannot take yet: {}",
            batches(&waiting),
            status.waiting_reason
        );
        findings.push(Finding::new("Waiting", detail).fail(format!(
            "Remove the cause, and they are sent by themselves. To give them up, delete {}",
            outbox.waiting().dir().display()
        )));
    }
    findings.push(Finding::new(
        "Last accepted",
        status.last_accepted.map_or("no batch yet".into(), ago),
    ));
    let is_recent =
        |(time, _): &(Timestamp, _)| Timestamp::now().duration_since(*time) < REJECTIONS_SHOWN_FOR;
    findings.extend(status.last_rejection.filter(is_recent).map(|(time, causes)| {
        Finding::new("Rejected", format!("the receiver dropped records {}: {causes}", ago(time)))
            .warn("If they are wanted, remove the cause. Unless that was the retention, then run `tokenledger resync`")
    }));
    findings
}

fn exporter(context: &Context, status: &Status, is_watched: bool) -> Finding {
    let service = service::native(&context.home);
    if is_watched {
        let how = if status.is_polling { "polling" } else { "watching" };
        Finding::new("Exporter", format!("{how}, as process {}", status.pid))
    } else if service.definition().exists() {
        Finding::new("Exporter", "the service is installed, but is not watching").fail(format!(
            "Unless it has just started, read {}, and run `tokenledger service install` again",
            service.log_hint()
        ))
    } else {
        Finding::new("Exporter", "not running")
            .warn("Run `tokenledger service install`, or `tokenledger up`")
    }
}

fn transcripts(survey: &Survey, is_watched: bool) -> Vec<Finding> {
    let total: usize = survey.roots.iter().map(|(_, count)| count).sum();
    let shown = survey.roots.iter().filter(|(root, _)| total == 0 || root.exists());
    let mut findings = Vec::from_iter(shown.map(|(root, count)| {
        let holds =
            if root.exists() { counted(*count as u64, "transcript") } else { "not there".into() };
        Finding::new("Root", format!("{}: {holds}", root.display()))
    }));
    let is_old = |time| Timestamp::now().duration_since(time) > READ_WITHIN;
    let unread = Finding::new("Files", format!("{} of {total} with unread lines", survey.unread));
    findings.push(match survey.unread {
        _ if total == 0 => Finding::new("Files", "no transcripts")
            .warn("Use a coding agent once, or name its directory: `claude_dirs` for the one that holds projects/, `agent_dirs` for another agent's"),
        0 => Finding::new("Files", "all read"),
        _ if !is_watched => unread.warn("Run `tokenledger export`"),
        _ if survey.last_change.is_some_and(is_old) => unread
            .warn("Run `tokenledger export` to nudge the exporter. On a network drive, start it with --poll"),
        _ => unread,
    });
    let more = survey.problems.len().saturating_sub(MAX_PROBLEMS);
    let problems = survey.problems.iter().take(MAX_PROBLEMS).cloned();
    findings.extend(problems.chain((more > 0).then(|| format!("and {more} more"))).map(
        |problem| {
            Finding::new("Files", problem)
                .fail("Let this user read it; the exporter tries it again")
        },
    ));
    findings
}

fn queue(outbox: &Outbox, status: &Status, is_watched: bool) -> io::Result<Finding> {
    let queued = outbox.queued()?;
    if queued.is_empty() {
        return Ok(Finding::new("Queue", "empty"));
    }
    let files = Vec::from_iter(queued.iter().filter_map(|path| path.metadata().ok()));
    let bytes = HumanBytes(files.iter().map(|file| file.len()).sum());
    let oldest =
        files.iter().filter_map(|file| Timestamp::try_from(file.modified().ok()?).ok()).min();
    let detail = format!(
        "{} ({bytes}), the oldest from {}",
        batches(&queued),
        ago(oldest.unwrap_or_else(Timestamp::now))
    );
    Ok(match &status.sending_problem {
        Some(problem) => Finding::new("Queue", format!("{detail}; sending last failed: {problem}"))
            .warn("Nothing is lost. Once the receiver is in order, `tokenledger export` sends it at once"),
        None if is_watched => Finding::new("Queue", detail),
        None => Finding::new("Queue", detail).warn("Run `tokenledger export`"),
    })
}

fn set_aside(outbox: &Outbox) -> io::Result<Finding> {
    let refused = outbox.set_aside_batches()?;
    let Some(last) = refused.last() else { return Ok(Finding::new("Set aside", "none")) };
    let reason = std::fs::read_to_string(last.with_extension("txt")).unwrap_or_default();
    let detail = format!("{}, the last because: {}", batches(&refused), reason.trim());
    Ok(Finding::new("Set aside", detail).fail(format!(
        "Move them from {} to the directory above to try again, or delete them and run `tokenledger resync`",
        outbox.set_aside_dir().display()
    )))
}

/// Writes as much as a batch takes, to a file that has no name, where the state is or will be.
pub(super) fn try_writing(options: &Options) -> Finding {
    let folder = options.dir.ancestors().find(|folder| folder.exists()).unwrap_or(&options.dir);
    let write = || -> io::Result<()> {
        let mut file = tempfile::tempfile_in(folder)?;
        file.write_all(&vec![1; tokenledger_exporter::Batch::FULL_BYTES])?;
        file.sync_data()
    };
    match write() {
        Ok(()) => Finding::new("Disk", format!("{} can be written", options.dir.display())),
        Err(error) => {
            Finding::new("Disk", format!("cannot write in {}: {error}", folder.display()))
                .fail(CHECK_THE_DISK)
        }
    }
}

fn batches(paths: &[PathBuf]) -> String {
    format!("{} {}", paths.len(), if paths.len() == 1 { "batch" } else { "batches" })
}
