//! `tokenledger setup`

mod agents;
mod choices;
mod claude;
mod edit;
mod moved;
mod subscription;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::Value;
use tokenledger_exporter::client::block_on;
use tokenledger_exporter::{Protocol, Sender, Trust};
use tokenledger_setup::program;
use tokenledger_setup::settings::Telemetry;
use tokenledger_setup::settings::agents::AgentReceipts;

pub use self::agents::unsent_agents;
use self::choices::Choices;
use self::claude::Claude;
pub use self::moved::{follow_move, follow_setting};
use super::{config, service};
use crate::config::Context;
use crate::ports;

#[derive(Default, clap::Args)]
pub struct Args {
    /// Show the change, and make none
    #[arg(long)]
    print: bool,
    /// Undo what setup did to your agents' settings. `tokenledger uninstall` removes the rest too
    #[arg(long, conflicts_with_all = ["force", "offers", "protocol"])]
    remove: bool,
    /// Take the telemetry over from another collector
    #[arg(long)]
    force: bool,
    /// The receiver's URL [default: that of `login`, else this home's own receiver]
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// http/protobuf, http/json or grpc, which Claude Code does not retry [default: http/protobuf]
    #[arg(long, value_name = "P")]
    protocol: Option<Protocol>,
    /// The directory of Claude Code's settings.json; may be repeated [default: CLAUDE_CONFIG_DIR, else ~/.claude]
    #[arg(long = "claude-dir", value_name = "DIR")]
    claude_dirs: Vec<PathBuf>,
    #[command(flatten)]
    offers: choices::Flags,
    /// `--remove` is also for every other folder that `setup` has written to.
    #[arg(skip)]
    is_everywhere: bool,
    /// The change has been shown already.
    #[arg(skip)]
    is_quiet: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut context = Context::load()?;
        context.settings.endpoint = self.endpoint.clone().or(context.settings.endpoint);
        if !self.claude_dirs.is_empty() {
            context.settings.claude_dirs.clone_from(&self.claude_dirs);
        }
        let is_whole = match self.remove {
            true => self.remove_all(&context, &mut Claude::prepare(&self, &context)?)?,
            false => self.add_all(&self.with_free_port(context)?)?,
        };
        if self.print {
            eprintln!("Nothing was changed.");
        }
        Ok(if is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn telemetry(&self, context: &Context) -> Result<Telemetry> {
        Telemetry::of(&context.client(), self.protocol.unwrap_or_default())
    }

    /// If another program has the receiver's port, and nobody chose that port, it gets another.
    fn with_free_port(&self, mut context: Context) -> Result<Context> {
        let is_free =
            |context: &Context| self.telemetry(context)?.ensure_not_taken(&context.client());
        if let Ok(to) = context.client().destination()
            && to.trust() == Trust::Unnamed
            && block_on(async { Ok(Sender::new(to.clone())?.identify().await?) }).is_ok()
        {
            eprintln!(
                "The receiver at {to} is not this home's, and is used since this home has no ledger. \
                 For one of its own, run `tokenledger` and then setup again."
            );
        }
        if is_free(&context).is_err() {
            let moves = ports::avoid_busy(&mut context.settings);
            for moved in moves.iter().filter(|it| it.key == ports::HTTP) {
                eprintln!("Another program listens on {}, so {} is used.", moved.from, moved.to);
            }
            if !self.print {
                is_free(&context)?;
            }
        }
        Ok(context)
    }

    /// False if a part had to be left out. One part's trouble does not hold up the others.
    fn add_all(&self, context: &Context) -> Result<bool> {
        let mut claude = Claude::prepare(self, context)?;
        let (telemetry, present) = (self.telemetry(context)?, claude.present());
        let choices = self.offers.choose(context, &present, !self.print)?;
        claude.add(&choices)?;
        if !self.print {
            program::keep(&context.home)?;
        }
        claude.write()?;
        let mut is_whole = succeeds("the MCP server", claude.list_mcp_server(choices.mcp));
        is_whole &= agents::set_up(self, context, Some(&telemetry))?;
        if self.print {
            return Ok(is_whole);
        }
        keep_port(context, &telemetry)?;
        match claude.has_telemetry() {
            true => claude.advise(&telemetry),
            false => is_whole = false,
        }
        is_whole &= succeeds("the plan", save_plan(context, &choices));
        if choices.service == Some(true) {
            is_whole &=
                succeeds("the service", service::install_for(&context.home, self.service_words()?));
        }
        if choices.statusline.is_none() && !present.statusline {
            eprintln!("`tokenledger setup --statusline` also records your official usage limits.");
        }
        self.conclude(context, &telemetry);
        Ok(is_whole)
    }

    /// The service reads the folders, and sends to the receiver, that the flags have named.
    fn service_words(&self) -> Result<Vec<String>> {
        let usual = Context::load()?;
        // A machine with a ledger may name its own receiver, as in its certificate.
        let endpoint = self.endpoint.clone().filter(|_| !usual.client().has_ledger());
        let sends = endpoint.is_some() || service::has_receiver_elsewhere(&usual)?;
        let mut words = vec![if sends { "export" } else { "up" }.to_owned()];
        words.extend(endpoint.map(|url| format!("--endpoint={url}")));
        words.extend(self.claude_dirs.iter().map(|dir| format!("--claude-dir={}", dir.display())));
        Ok(words)
    }

    fn remove_all(&self, context: &Context, claude: &mut Claude<'_>) -> Result<bool> {
        claude.write()?;
        let is_whole = succeeds("the MCP server", claude.list_mcp_server(Some(false)));
        Ok(agents::set_up(self, context, self.telemetry(context).ok().as_ref())? && is_whole)
    }

    fn conclude(&self, context: &Context, telemetry: &Telemetry) {
        unsent_agents(context).inspect(|hint| eprintln!("{hint}."));
        let (to, usual) = (&telemetry.destination, Context::load());
        let exported_to = usual.and_then(|usual| usual.client().destination());
        if self.endpoint.is_some() && !exported_to.is_ok_and(|usual| usual.is_at(to.endpoint())) {
            eprintln!("To export there too, run `tokenledger config set endpoint {to}`.");
        }
        match service::native(&context.home).definition().exists() {
            true => eprintln!(
                "Next, `tokenledger` shows your usage, and `tokenledger doctor` checks it all."
            ),
            false => eprintln!(
                "Next, `tokenledger service install` keeps it recording, and `tokenledger doctor` checks it all."
            ),
        }
    }
}

/// For `uninstall`: takes out all that `setup` wrote anywhere, or with `print` shows it. Gives the
/// files whose backups can then go, and whether all went well.
pub fn remove_everywhere(context: &Context, print: bool) -> Result<(Vec<PathBuf>, bool)> {
    let is_quiet = !print;
    let args = Args { print, is_quiet, remove: true, is_everywhere: true, ..Args::default() };
    let mut claude = Claude::prepare(&args, context)?;
    let others = AgentReceipts::load(&context.home, drop)?.files.into_keys();
    let files = claude.restored_files().map(PathBuf::from).chain(others).collect();
    Ok((files, args.remove_all(context, &mut claude)?))
}

fn succeeds(part: &str, outcome: Result<()>) -> bool {
    outcome
        .inspect_err(|error| eprintln!("tokenledger: {part} is left as it was: {error:#}"))
        .is_ok()
}

/// So that the receiver comes back where the agents now send.
fn keep_port(context: &Context, telemetry: &Telemetry) -> Result<()> {
    if context.settings.chosen.contains(ports::HTTP)
        || context.client().chosen_endpoint()?.is_some()
    {
        return Ok(());
    }
    let address = telemetry.destination.endpoint().trim_start_matches("http://");
    ports::keep(&context.home, ports::HTTP, address)
}

fn save_plan(context: &Context, Choices { plan, renewal_day, .. }: &Choices) -> Result<()> {
    let mut edits = Vec::from_iter(renewal_day.map(|day| ("renewal_day", Some(day.into()))));
    if let Some(plan) = plan {
        edits.push(("plan_name", plan.name.map(Value::from)));
        edits.push(("plan_price", Some(plan.price.into())));
    }
    if edits.is_empty() {
        return Ok(());
    }
    anyhow::ensure!(
        !service::has_receiver_elsewhere(context)?,
        "the ledger is elsewhere, so its owner sets the plan, with `tokenledger plan set`"
    );
    config::change(&context.home, edits)?;
    eprintln!("The plan is saved in {}.", context.home.config_file().display());
    Ok(())
}
