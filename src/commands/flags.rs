//! The exporter's settings as flags, which several commands share.

use std::path::PathBuf;

use anyhow::Result;

use crate::config::{Context, Privacy, Settings};

/// Which machine, which folders and which receiver.
#[derive(Clone, Default, clap::Args)]
#[group(id = "route")]
pub struct Route {
    /// The receiver's URL [default: that of `login`, else this home's own receiver]
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// A directory that holds projects/; may be repeated [default: CLAUDE_CONFIG_DIR, else ~/.claude
    /// and ~/.config/claude]
    #[arg(long = "claude-dir", value_name = "DIR")]
    pub claude_dirs: Vec<PathBuf>,
    /// What to call this machine in the ledger [default: its host name when it first sent]
    #[arg(long, value_name = "NAME")]
    pub machine: Option<String>,
}

/// What is sent, and how.
#[derive(Clone, Default, clap::Args)]
#[group(id = "content")]
pub struct Content {
    /// http/protobuf, http/json or grpc [default: http/protobuf]
    #[arg(long, value_name = "P")]
    protocol: Option<String>,
    /// Whether names are sent as they are [default: standard]
    #[arg(long, value_name = "LEVEL", ignore_case = true)]
    pub privacy: Option<Privacy>,
    /// Also send session titles, which can be prompt text
    #[arg(long)]
    titles: bool,
}

impl Route {
    /// The settings as they are now, with these flags on top.
    pub fn load(&self) -> Result<Context> {
        let mut context = Context::load()?;
        self.apply(&mut context.settings);
        Ok(context)
    }

    pub fn apply(&self, settings: &mut Settings) {
        settings.endpoint = self.endpoint.clone().or(settings.endpoint.take());
        settings.machine = self.machine.clone().or(settings.machine.take());
        if !self.claude_dirs.is_empty() {
            settings.claude_dirs.clone_from(&self.claude_dirs);
        }
    }
}

impl Content {
    pub fn apply(&self, settings: &mut Settings) {
        settings.protocol = self.protocol.clone().or(settings.protocol.take());
        settings.privacy = self.privacy.unwrap_or(settings.privacy);
        settings.privacy_is_fixed |= self.privacy.is_some();
        settings.titles |= self.titles;
    }
}
