//! The list of commands by what they are for, and what is done with a line that names none.

use std::ffi::OsString;
use std::fmt::Write;

use clap::builder::StyledStr;
use clap::{Command, CommandFactory};

use crate::Cli;

/// Each line is an example, whose first word is its command. Everyday ones come first.
const GROUPS: [(&str, &[&str]); 7] = [
    (
        "Every day",
        &[
            "report daily --since 7d",
            "top",
            "dashboard",
            "query 'SELECT project, sum(value_usd) FROM usage GROUP BY 1'",
        ],
    ),
    (
        "Setting up",
        &[
            "setup",
            "up",
            "service install",
            "config set plan_price 200",
            "plan set --price 100 --name 'Max 5x' --renewal-day 17",
            "alerts test",
            "status",
            "doctor",
            "completions zsh",
            "uninstall --dry-run",
        ],
    ),
    (
        "Your own agents",
        &[
            "run --agent triage --ticket SHOP-12 -- claude -p 'fix it'",
            "note issue --id SHOP-12 --started-at now",
            "mcp",
        ],
    ),
    (
        "Looking after the ledger",
        &[
            "backup ledger.backup",
            "restore ledger.backup",
            "project rename shop-v2 shop",
            "account list",
            "billing set metered --since 2026-08-01 --until 2026-08-07",
            "limit mark",
            "prices show claude-opus-5",
            "delete --session 3f2a9c1e",
            "retention 365",
            "resync",
        ],
    ),
    (
        "More machines and teams (all but login and logout are for the owner)",
        &[
            "login https://ledger.example:4318",
            "logout",
            "machine invite",
            "workspace list",
            "token list",
            "viewer list",
            "roster import people.csv --workspace acme",
            "merges import merged.json",
            "digest --dry-run",
            "grafana",
        ],
    ),
    ("Running a server", &["serve --http 0.0.0.0:4318", "export --watch", "migrate-store"]),
    (
        "Plumbing, which other programs run",
        &[
            "statusline",
            "guard",
            "hook --harness codex",
            "otel-headers https://ledger.example:4318",
            "engine",
        ],
    ),
];

/// As for clap's own suggestions.
const LIKE_ENOUGH: f64 = 0.7;

fn name_in(example: &str) -> &str {
    example.split(' ').next().unwrap_or_default()
}

/// The command line's definition, with the grouped list, and each command's example in its help.
pub fn command() -> Command {
    let mut command = Cli::command();
    let (heading, literal) =
        (*command.get_styles().get_header(), *command.get_styles().get_literal());
    let mut list = StyledStr::new();
    for (title, examples) in GROUPS {
        let _ = writeln!(list, "{heading}{title}:{heading:#}");
        for example in examples {
            let name = name_in(example);
            let about = command.find_subcommand(name).and_then(Command::get_about);
            let about = about.map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(list, "  {literal}{name:13}{literal:#} {about}");
            let _ = writeln!(list, "{:18}$ tokenledger {example}", "");
            command = command.mut_subcommand(name, |own| {
                let earlier =
                    own.get_after_help().map(|it| format!("{it}\n\n")).unwrap_or_default();
                own.after_help(format!(
                    "{earlier}{heading}Example:{heading:#}\n  tokenledger {example}"
                ))
            });
        }
        list.push_str("\n");
    }
    command.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}{heading}Options:{heading:#}\n{{options}}{{after-help}}",
        list.ansi()
    ))
}

/// With no command it is the summary, and a report's name is that report.
pub fn with_report_implied(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let word = |at: usize| arguments.get(at).map(|word| word.to_string_lossy().into_owned());
    match word(1).as_deref() {
        Some("-h" | "--help" | "-V" | "--version") => {}
        Some("help") if word(2).is_some_and(|name| report_like(&name) == Some(true)) => {
            arguments.insert(2, "report".into());
        }
        Some(name) if !name.starts_with('-') => {
            let Some(is_exact) = report_like(name) else { return arguments };
            if is_exact {
                eprintln!("This is `tokenledger report {name}`.");
            }
            arguments.insert(1, "report".into());
        }
        _ => arguments.insert(1, "report".into()),
    }
    arguments
}

/// `Some` if `name` is more like a report's than like any command's, and `true` if it is a report's.
fn report_like(name: &str) -> Option<bool> {
    let likeness = |known: &str| strsim::jaro(known, name);
    let commands = GROUPS.iter().flat_map(|it| it.1).map(|it| name_in(it)).chain(["help"]);
    if commands.clone().any(|command| command == name) {
        return None;
    }
    let cli = Cli::command();
    let reports = cli.find_subcommand("report")?.get_subcommands();
    let reports = reports.flat_map(|it| it.get_all_aliases().chain([it.get_name()]));
    let best = reports.map(likeness).fold(0.0, f64::max);
    (best > commands.map(likeness).fold(LIKE_ENOUGH, f64::max)).then_some(best == 1.0)
}

#[cfg(test)]
mod tests {
    use tokenledger_setup::settings::shell_words;

    use super::*;

    #[test]
    fn every_command_is_listed_once_with_an_example_that_parses() {
        let examples = Vec::from_iter(GROUPS.iter().flat_map(|group| group.1));
        let mut listed = Vec::from_iter(examples.iter().map(|example| name_in(example)));
        let defined = Cli::command();
        let mut defined = Vec::from_iter(defined.get_subcommands().map(Command::get_name));
        listed.sort();
        defined.sort();
        assert_eq!(listed, defined);
        for example in examples {
            let words = shell_words(&format!("tokenledger {example}"));
            command()
                .try_get_matches_from(words)
                .unwrap_or_else(|error| panic!("{example}: {error}"));
        }
    }
}
