//! The subcommands. Each has an `Args` whose `run` does it.

mod account;
mod alerts;
mod backup;
mod billing;
mod completions;
mod config;
mod dashboard;
mod delete;
mod demo;
mod digest;
mod engine;
mod export;
mod flags;
mod grafana;
mod guard;
mod health;
mod hook;
mod limit;
mod login;
mod logout;
mod machine;
mod mcp;
mod merges;
mod migrate_store;
mod note;
mod otel_headers;
mod plan;
mod prices;
mod project;
mod query;
mod renaming;
mod report;
mod restore;
mod resync;
mod retention;
mod roster;
mod run;
mod serve;
mod service;
mod setup;
mod statusline;
mod token;
mod top;
mod uninstall;
mod up;
mod viewer;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;

pub use self::export::show_progress;
pub use self::guard::Settings as GuardSettings;
pub use self::report::answer_machine;
pub use self::setup::follow_move;
pub use self::statusline::Settings as StatusLineSettings;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Import your history, then keep recording and serve the dashboards
    Up(up::Args),
    /// Open the dashboards in a browser
    Dashboard(dashboard::Args),
    /// Run Grafana with the same dashboards, or write its files
    Grafana(grafana::Args),
    /// Receive OTLP into the ledger, and serve SQL
    Serve(serve::Args),
    /// Send the usage in this machine's transcripts to a receiver
    Export(export::Args),
    /// Set up telemetry, the status line, the service and your plan
    Setup(setup::Args),
    /// Show and change settings
    Config(config::Args),
    /// List and remove all that tokenledger made, and keep the ledger
    Uninstall(uninstall::Args),
    /// Keep recording in the background
    Service(service::Args),
    /// Show whether this machine is recording
    Status(health::Args),
    /// Check everything, and say what to fix
    Doctor(health::DoctorArgs),
    /// Read every transcript again, and send all of it
    Resync(resync::Args),
    /// Show usage, cost and rate limits by day, session, project and more
    Report(report::Args),
    /// Watch rate limits, pace and active sessions live
    Top(top::Args),
    /// Serve read-only tools to an agent, as an MCP server
    Mcp(mcp::Args),
    /// Claude Code's hook: stop and ask near a budget or a limit
    Guard(guard::Args),
    /// Run a program, and record all its agents as one run
    Run(run::Args),
    /// Run one read-only SQL statement on the ledger
    Query(query::Args),
    /// Show each model's price, or update the prices
    Prices(prices::Args),
    /// List alert rules and what they sent, or test the channels
    Alerts(alerts::Args),
    /// Send the weekly digest now, or show it with --dry-run
    Digest(digest::Args),
    /// Join this machine to a receiver's workspace
    Login(login::Args),
    /// Revoke this machine's token and forget it
    Logout(logout::Args),
    /// Create, change and delete workspaces
    Workspace(workspace::Args),
    /// Invite, approve, list, bind, rename and revoke machines
    Machine(machine::Args),
    /// Make and revoke tokens for CI, relays and other owners
    Token(token::Args),
    /// Say who may sign in to the dashboards, and what they see
    Viewer(viewer::Args),
    /// Name a team's people, their teams and their seats
    Roster(roster::Args),
    /// Import merged pull requests, to see what each cost
    Merges(merges::Args),
    /// Rename and merge projects
    Project(project::Args),
    /// List, rename and merge Claude and Codex accounts
    Account(account::Args),
    /// Say which plan an account had when
    Plan(plan::Args),
    /// Correct who paid for past requests
    Billing(billing::Args),
    /// Delete rows by request, session, machine, time or person
    Delete(delete::Args),
    /// Show or set how long rows are kept
    Retention(retention::Args),
    /// Claude Code's status line: show and record the limits
    Statusline(statusline::Args),
    /// Tell the run report about an issue, phase, wave or fence
    Note(note::Args),
    /// An agent's hook: queue its event for the run report
    Hook(hook::Args),
    /// Claude Code's otelHeadersHelper: print the token's header
    OtelHeaders(otel_headers::Args),
    /// Note by hand that you hit a limit
    Limit(limit::Args),
    /// Write the whole ledger to one file, even while it is in use
    Backup(backup::Args),
    /// Add a backup to the ledger
    Restore(restore::Args),
    /// Copy this home's embedded ledger to a ClickHouse server
    MigrateStore(migrate_store::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Fetch the embedded ClickHouse engine, and print its path
    Engine(engine::Args),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Up(args) => args.run(),
            Self::Dashboard(args) => args.run(),
            Self::Grafana(args) => args.run(),
            Self::Serve(args) => args.run(),
            Self::Export(args) => args.run(),
            Self::Setup(args) => args.run(),
            Self::Config(args) => args.run(),
            Self::Uninstall(args) => args.run(),
            Self::Service(args) => args.run(),
            Self::Status(args) => args.status(),
            Self::Doctor(args) => args.run(),
            Self::OtelHeaders(args) => args.run(),
            Self::Resync(args) => args.run(),
            Self::Report(args) => args.run(),
            Self::Top(args) => args.run(),
            Self::Mcp(args) => args.run(),
            Self::Guard(args) => args.run(),
            Self::Run(args) => args.run(),
            Self::Query(args) => args.run(),
            Self::Prices(args) => args.run(),
            Self::Alerts(args) => args.run(),
            Self::Digest(args) => args.run(),
            Self::Login(args) => args.run(),
            Self::Logout(args) => args.run(),
            Self::Workspace(args) => args.run(),
            Self::Machine(args) => args.run(),
            Self::Token(args) => args.run(),
            Self::Viewer(args) => args.run(),
            Self::Roster(args) => args.run(),
            Self::Merges(args) => args.run(),
            Self::Project(args) => args.run(),
            Self::Account(args) => args.run(),
            Self::Plan(args) => args.run(),
            Self::Billing(args) => args.run(),
            Self::Delete(args) => args.run(),
            Self::Retention(args) => args.run(),
            Self::Statusline(args) => args.run(),
            Self::Limit(args) => args.run(),
            Self::Note(args) => args.run(),
            Self::Hook(args) => args.run(),
            Self::Backup(args) => args.run(),
            Self::Restore(args) => args.run(),
            Self::MigrateStore(args) => args.run(),
            Self::Completions(args) => args.run(),
            Self::Engine(args) => args.run(),
        }
    }
}
