//! Claude Code's settings, and whether its telemetry arrives.

use std::path::Path;

use jiff::SignedDuration;
use tokenledger_access::api::LastSeen;
use tokenledger_exporter::{Destination, claude_dirs, env_var};
use tokenledger_proto::wording::counted;
use tokenledger_setup::bundle;
use tokenledger_setup::settings::{
    ClaudeEnvironment, ClaudeSettings, SettingsFile, certificate_variables, settings_dirs,
    shell_words,
};

use super::finding::{Finding, SET_UP, ago};
use super::meter;
use super::receiver::{Contact, probe};
use crate::config::Context;
use crate::runtime;

const DEFAULT_CLEANUP_DAYS: u64 = 30;
/// A machine can be off, or its exporter stopped, for this long.
const SAFE_CLEANUP_DAYS: u64 = 7;
/// Claude Code sends every five seconds, so transcripts this far ahead mean that it has stopped.
const TELEMETRY_LAG: SignedDuration = SignedDuration::from_mins(10);

pub(super) fn is_installed(context: &Context) -> bool {
    claude_dirs(&context.settings.claude_dirs).iter().any(|dir| dir.exists())
}

pub(super) fn examine(
    context: &Context,
    ours: &Destination,
    contact: &Contact,
    is_thorough: bool,
) -> Vec<Finding> {
    let (mut findings, mut is_on, mut has_status_line) = (Vec::new(), false, false);
    let dirs = settings_dirs(&context.settings.claude_dirs);
    for dir in &dirs {
        let mut found = match SettingsFile::read(dir) {
            Ok(SettingsFile { settings, .. }) => {
                let environment = ClaudeEnvironment { settings: &settings, shell: &env_var };
                is_on |= environment.is_on();
                let mut found =
                    vec![telemetry(context, environment, ours, contact), cleanup(&settings)];
                let obstacle = meter::obstacle(&settings);
                has_status_line |= obstacle.is_none();
                found.extend(obstacle.filter(|_| is_thorough));
                found
            }
            Err(error) => {
                vec![Finding::new("Telemetry", format!("{error:#}")).fail("Correct that file")]
            }
        };
        if dirs.len() > 1 {
            found.iter_mut().for_each(|finding| finding.detail += &format!(" ({})", dir.display()));
        }
        findings.append(&mut found);
    }
    if is_thorough {
        findings.extend(meter::readings(context, contact.last_seen.as_ref(), has_status_line));
    }
    findings.extend(contact.last_seen.as_ref().and_then(|last_seen| arriving(last_seen, is_on)));
    findings
}

fn telemetry(
    context: &Context,
    environment: ClaudeEnvironment<'_>,
    ours: &Destination,
    contact: &Contact,
) -> Finding {
    let finding = |detail: String| Finding::new("Telemetry", detail);
    if !environment.is_on() {
        return match contact.last_seen.as_ref().is_some_and(is_current) {
            true => finding("on, though not by this user's settings".into()),
            false => finding("off, so side requests and durations are missing".into()).warn(SET_UP),
        };
    }
    let mut theirs = match environment.destination() {
        Ok(theirs) => theirs,
        Err(error) => return finding(format!("{error:#}")).fail("Run `tokenledger setup --force`"),
    };
    if !theirs.is_at(ours.endpoint()) && !is_own_receiver(context, &theirs) {
        return finding(format!("on, but sent to {theirs}"))
            .warn("Unless that passes it on to the receiver, run `tokenledger setup --force`");
    }
    theirs.pin(context.client().certificate_for(theirs.endpoint()));
    if let Some(finding) = missing_certificate(environment, &theirs) {
        return finding;
    }
    match environment.headers_helper().map(shell_words).as_deref() {
        Some([program, command, endpoint]) if command == "otel-headers" => {
            if is_gone(program) {
                return finding(format!("on, but {program}, which gives it the token, is gone"))
                    .fail(SET_UP);
            }
            if let Ok(Some(token)) = context.client().token_for(endpoint) {
                let _ = theirs.set_token(&token);
            }
        }
        // Someone else's helper is not ours to run.
        Some(_) => return finding(format!("on, sent to {theirs}")),
        None => {}
    }
    theirs.prefer_certificates(ours.certificates().clone());
    if contact.is_reached
        && let Err(error) = runtime::block_on(async { Ok(probe(&theirs).await?) })
    {
        return finding(format!("on, but turned away by {theirs}: {error:#}"))
            .fail("Run `tokenledger login` if this machine is not logged in, and then `tokenledger setup`");
    }
    finding(format!("on, sent to {theirs}"))
}

/// Claude Code reads one file, which must hold the receiver's own certificate and the shell's.
fn missing_certificate(
    environment: ClaudeEnvironment<'_>,
    theirs: &Destination,
) -> Option<Finding> {
    let [name, ..] = certificate_variables(theirs.protocol());
    let file = environment.get(name).unwrap_or_default();
    let finding = |what: &str| {
        Finding::new("Telemetry", format!("on, but Claude Code's {name} lacks {what}"))
    };
    if !bundle::holds(Path::new(&file), &theirs.pinned()?.pem()) {
        return Some(finding("the receiver's certificate").fail(SET_UP));
    }
    let shells = env_var(name)?;
    let is_held = bundle::holds(Path::new(&file), &std::fs::read_to_string(&shells).ok()?);
    (!is_held).then(|| finding(&format!("what is now in {shells}")).warn(SET_UP))
}

/// The exporter reaches this home's receiver on a port of its own if that listens beyond loopback.
fn is_own_receiver(context: &Context, theirs: &Destination) -> bool {
    let port = crate::ledger::store_lock::running(&context.home)
        .map(|running| running.addresses.http.port());
    let login = context.client().login().ok().flatten();
    login.is_some_and(|login| login.is_own && login.is_for(theirs.endpoint()))
        || theirs.is_loopback()
            && port.is_some_and(|port| theirs.to_string().ends_with(&format!(":{port}")))
}

fn is_current(last_seen: &LastSeen) -> bool {
    last_seen.last_in_telemetry.is_some_and(|telemetry| {
        last_seen
            .last_in_transcript
            .is_none_or(|transcript| transcript.duration_since(telemetry) < TELEMETRY_LAG)
    })
}

fn arriving(last_seen: &LastSeen, is_on: bool) -> Option<Finding> {
    let finding = |detail: String| Finding::new("Arriving", detail);
    Some(match (last_seen.last_in_telemetry, last_seen.last_in_transcript) {
        (Some(time), _) if is_current(last_seen) => finding(format!("yes; its last request was {}", ago(time))),
        _ if !is_on => return None,
        (_, Some(time)) => finding(format!("no; a request made {} came only by transcript", ago(time))).warn(
            "Restart Claude Code, which reads its settings as it starts. If that does not help, see \
             whether managed settings name another endpoint",
        ),
        (_, None) => finding(format!("cannot tell; the ledger has no request from here in {} days", LastSeen::DAYS)),
    })
}

fn cleanup(settings: &ClaudeSettings) -> Finding {
    let days =
        settings.get("cleanupPeriodDays").map_or(Some(DEFAULT_CLEANUP_DAYS), |days| days.as_u64());
    let remedy =
        format!("Set cleanupPeriodDays in settings.json to {DEFAULT_CLEANUP_DAYS} or more");
    match days {
        None => Finding::new("Clean-up", "cleanupPeriodDays is not a whole number").warn(remedy),
        Some(0) => Finding::new(
            "Clean-up",
            "cleanupPeriodDays is 0, so transcripts may not be kept at all",
        )
        .fail(remedy),
        Some(days) => {
            let detail = format!("Claude Code deletes transcripts after {}", counted(days, "day"));
            let finding = Finding::new("Clean-up", detail);
            if days < SAFE_CLEANUP_DAYS { finding.warn(remedy) } else { finding }
        }
    }
}

pub(super) fn is_gone(program: &str) -> bool {
    Path::new(program).is_absolute() && !Path::new(program).exists()
}
