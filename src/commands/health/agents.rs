//! The telemetry of coding agents besides Claude Code. Their files count without it, so nothing
//! here fails.

use std::path::Path;

use anyhow::Result;
use tokenledger_exporter::Protocol;
use tokenledger_setup::settings::Telemetry;
use tokenledger_setup::settings::agents::{self, KINDS, Kind, Receiver, State};

use super::finding::{Finding, SET_UP};
use crate::commands::setup::unsent_agents;
use crate::config::Context;

pub(super) fn examine(context: &Context) -> Vec<Finding> {
    let (client, mut findings) = (context.client(), Vec::new());
    let receiver = || Receiver::of(&client, &Telemetry::of(&client, Protocol::default())?);
    for agent in agents::chosen(&client).unwrap_or_default() {
        let Some(kind) = KINDS.into_iter().find(|kind| kind.name == agent.name()) else {
            let finding =
                || Finding::new("Agent", format!("{}: only its files are used", agent.name()));
            findings.extend(agents::is_installed(&agent).then(finding));
            continue;
        };
        for path in kind.files(&agent, false) {
            let found = receiver().and_then(|receiver| telemetry(kind, &path, &receiver));
            findings.push(found.unwrap_or_else(|error| {
                Finding::new(kind.title, format!("{error:#}"))
                    .warn("Correct that, and run `tokenledger setup`")
            }));
        }
    }
    findings.extend(unsent_agents(context).map(|hint| Finding::new("Agent", hint)));
    findings
}

fn telemetry(kind: &Kind, path: &Path, receiver: &Receiver) -> Result<Finding> {
    let finding = |detail: String| Finding::new(kind.title, detail);
    let to = &receiver.destination;
    Ok(match (kind.state(&kind.read(path)?, receiver), kind.obstacle(receiver)) {
        (State::On | State::Outdated, Some(obstacle)) => {
            finding(format!("telemetry on, but {obstacle}"))
                .warn(format!("Run `tokenledger setup`, or switch it off in {}", path.display()))
        }
        (_, Some(obstacle)) => finding(format!("only its files are used: {obstacle}")),
        (State::On, _) => finding(format!("telemetry on, sent to {to}")),
        (State::Outdated, _) => {
            finding("telemetry on, but without this machine's token or privacy".into()).warn(SET_UP)
        }
        (State::Off, _) => {
            finding("telemetry off, so side requests are missing".into()).warn(SET_UP)
        }
        (State::Elsewhere(other), _) => finding(format!("telemetry sent to {other}")).warn(
            "To have it here, run `tokenledger setup`, with --force if that collector is yours",
        ),
    })
}
