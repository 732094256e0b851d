//! What the last export was told by flags and variables. An export that nobody asked for has none of
//! those, and must not send what they hid or left out.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokenledger_exporter::{Destination, Trust, claude_dirs};
use tokenledger_files::{durable, read_text, versioned};

use super::consent::last_export;
use crate::config::{Context, Privacy, Settings};

const VERSION: u32 = 1;

/// Only what config.toml did not say, so that a setting that is taken out is gone.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Habits {
    /// Empty for this home's own ledger.
    origin: String,
    is_strict: bool,
    machine: Option<String>,
    claude_dirs: Vec<PathBuf>,
}

impl Habits {
    fn path(context: &Context) -> PathBuf {
        context.home.state.join("last-export.json")
    }

    fn saved(context: &Context) -> Option<Self> {
        versioned::read_if_sound(&Self::path(context), VERSION)
    }

    /// The exporter's status tells as much, but not whether config.toml had said it.
    fn read(context: &Context) -> Self {
        Self::saved(context).unwrap_or_else(|| {
            let (last, settings) = (last_export(context), &context.settings);
            Self {
                origin: Destination::origin_of(&last.endpoint),
                is_strict: last.is_strict && !settings.chosen.contains("privacy"),
                machine: None,
                claude_dirs: last.claude_dirs,
            }
        })
    }
}

fn origin(to: &Destination) -> String {
    match to.trust() {
        Trust::Named => Destination::origin_of(to.endpoint()),
        _ => String::new(),
    }
}

fn in_force(chosen: &[PathBuf]) -> Vec<PathBuf> {
    claude_dirs(chosen).iter().filter_map(|dir| std::path::absolute(dir).ok()).collect()
}

/// For every export, as it begins. A full disk must not stop it.
pub fn note_export(context: &Context) {
    let note = || -> Result<()> {
        let text = read_text(&context.home.config_file())?.unwrap_or_default();
        let (file, used) = (Settings::read(&text, "config.toml", |_| None)?, &context.settings);
        let are_the_files = !file.claude_dirs.is_empty() && file.claude_dirs == used.claude_dirs;
        let habits = Habits {
            origin: origin(&context.client().destination()?),
            is_strict: used.privacy == Privacy::Strict && file.privacy != Privacy::Strict,
            machine: used.machine.clone().filter(|_| used.machine != file.machine),
            claude_dirs: if are_the_files { Vec::new() } else { in_force(&used.claude_dirs) },
        };
        if Habits::saved(context).as_ref() != Some(&habits) {
            durable::replace(&Habits::path(context), &[&versioned::encode(VERSION, &habits)?])?;
        }
        Ok(())
    };
    note().unwrap_or_else(|error| tracing::debug!("cannot note the export's flags: {error:#}"));
}

/// They stand in for the settings that are not given now.
pub fn continued(context: &Context, is_own_ledger: bool) -> Context {
    let (last, mut context) = (Habits::read(context), context.clone());
    let is_same_place = context.client().destination().is_ok_and(|to| origin(&to) == last.origin);
    let settings = &mut context.settings;
    if last.is_strict && !settings.chosen.contains("privacy") {
        (settings.privacy, settings.privacy_is_fixed) = (Privacy::Strict, true);
    }
    settings.machine = settings.machine.take().or(last.machine);
    if settings.claude_dirs.is_empty() && (is_own_ledger || is_same_place) {
        // A folder that this shell happens to name may be one that another's ledger must not get.
        let usual = if is_own_ledger { in_force(&[]) } else { Vec::new() };
        let earlier = last.claude_dirs.into_iter().filter(|dir| !usual.contains(dir));
        settings.claude_dirs = usual.iter().cloned().chain(earlier).collect();
    }
    context
}
