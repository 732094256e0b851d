//! `tokenledger logout`

use std::process::ExitCode;

use anyhow::{Result, bail};
use reqwest::{Method, StatusCode};
use tokenledger_access::api;
use tokenledger_exporter::client::{Credentials, Machine, Refused};

use crate::config::Context;
use crate::runtime;

#[derive(clap::Args)]
pub struct Args {
    /// Forget the token even if the receiver cannot be told to revoke it
    #[arg(long)]
    pub force: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let context = Context::load()?;
        let Some(login) = context.client().login()? else {
            eprintln!("This machine is not logged in.");
            return Ok(ExitCode::SUCCESS);
        };
        self.leave(&context, &login)?;
        eprintln!("If Claude Code was set up to send there, run `tokenledger setup --remove`.");
        Ok(ExitCode::SUCCESS)
    }

    pub fn leave(&self, context: &Context, login: &Credentials) -> Result<()> {
        let remote = context.client().remote_at(&login.endpoint)?;
        let revoke = remote.request(Method::DELETE, api::MEMBERSHIP).bearer_auth(&login.token);
        let outcome = match runtime::block_on(remote.send::<()>(revoke)) {
            Ok(()) => "The token is revoked",
            Err(error) if Refused::status_of(&error) == Some(StatusCode::UNAUTHORIZED) => {
                "The token was no longer valid"
            }
            Err(_) if self.force => "The token stays valid until an owner revokes it",
            Err(error) => bail!("{error:#}\nThe token was kept; --force forgets it unrevoked."),
        };
        // So that it stays one machine.
        Machine::rename(&context.home, &login.machine)?;
        context.client().forget_login()?;
        eprintln!("Logged out of {remote}. {outcome}.");
        Ok(())
    }
}
