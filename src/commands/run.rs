//! `tokenledger run`

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use tokenledger_proto::attribution::{
    CUSTOM_PREFIX, Dimension, MAX_ATTRIBUTES, MAX_KEY_BYTES, is_valid_key,
};
use tokenledger_proto::context::Entries;
use tokenledger_receiver::allowlisted;
use tokenledger_setup::run::{RELAY_FLAG, relay_for, wrap};

use crate::config::{Billing, Context};

#[derive(clap::Args)]
pub struct Args {
    /// The agent's name
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// The kind of task, such as review
    #[arg(long, value_name = "TYPE")]
    task_type: Option<String>,
    /// How the run was started, such as scheduled [default: ci, in CI]
    #[arg(long, value_name = "TYPE")]
    run_type: Option<String>,
    /// The ticket [default: the one that the git branch names]
    #[arg(long, value_name = "ID")]
    ticket: Option<String>,
    /// The pull request [default: CI's]
    #[arg(long, value_name = "ID")]
    pr: Option<String>,
    /// Whom the work is for [default: whoever started CI]
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// How the calls are paid for [default: subscription for Claude Code, metered for SDKs]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    billing: Option<Billing>,
    /// A custom attribute, such as customer=acme; may be repeated
    #[arg(long = "attr", value_name = "KEY=VALUE", value_parser = custom_attribute)]
    attributes: Vec<(String, String)>,
    /// Let programs send straight to the receiver, as one in a container must. Claude Code's
    /// telemetry is then lost while the receiver is away
    #[arg(long)]
    direct: bool,
    /// The arguments are processes that have outlived their run
    #[arg(long = RELAY_FLAG, hide = true)]
    is_relay: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn custom_attribute(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    if !is_valid_key(key.trim()) {
        return Err(format!("a key is 1 to {MAX_KEY_BYTES} bytes of letters, digits and _-.:"));
    }
    Ok((format!("{CUSTOM_PREFIX}{}", key.trim()), value.to_owned()))
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        if self.attributes.len() > MAX_ATTRIBUTES {
            let message = format!("a run may have {MAX_ATTRIBUTES} custom attributes\n");
            clap::Error::raw(ErrorKind::TooManyValues, message).exit();
        }
        let context = Context::load();
        if self.is_relay {
            relay_for(context?.client(), allowlisted, &self.command)?;
            return Ok(ExitCode::SUCCESS);
        }
        let client = context.as_ref().map(Context::client);
        Ok(wrap(client, self.stated(), (!self.direct).then_some(allowlisted), &self.command))
    }

    fn stated(&self) -> Entries {
        let billing = self.billing.map(|mode| format!("{mode:?}").to_lowercase());
        let dimensions = [
            (Dimension::Agent, &self.agent),
            (Dimension::TaskType, &self.task_type),
            (Dimension::RunType, &self.run_type),
            (Dimension::Ticket, &self.ticket),
            (Dimension::PullRequest, &self.pr),
            (Dimension::Owner, &self.owner),
            (Dimension::Billing, &billing),
        ];
        let dimensions = dimensions
            .into_iter()
            .filter_map(|(dimension, value)| Some((dimension.attribute().into(), value.clone()?)));
        dimensions.chain(self.attributes.iter().cloned()).collect()
    }
}
