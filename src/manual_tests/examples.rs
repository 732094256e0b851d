//! The command lines and the messages that the manual quotes.

use std::ffi::OsString;
use std::path::Path;

use clap::Parser;
use clap::error::ErrorKind;
use regex::Regex;
use tokenledger_setup::settings::shell_words;

use super::{assert_none, code_spans, files, lines, product_sources, read, table_rows};
use crate::{Cli, help};

/// The words of each `tokenledger` command in a line for the shell.
fn commands(line: &str) -> Vec<Vec<OsString>> {
    let words = shell_words(line.trim_start_matches("$ "));
    assert!(!words.is_empty() || !line.starts_with("tokenledger"), "unmatched quotes: {line}");
    let parts = words.split(|word| ["|", "&", "&&", ">", "<"].contains(&word.as_str()));
    parts
        .map(|part| part.iter().skip_while(|word| word.contains('=')).map(OsString::from))
        .map(Vec::from_iter)
        .filter(|command| command.first().is_some_and(|program| program == "tokenledger"))
        .collect()
}

#[test]
fn every_command_line_parses() {
    let (mut count, mut faults) = (0, Vec::new());
    for page in files("docs", &["md"]).into_iter().chain(["README.md".into()]) {
        let text = read(&page).replace("\\\n", " ");
        for (block, line) in lines(&text) {
            let examples = match block {
                Some("sh" | "console") => vec![line],
                Some(_) => continue,
                None => code_spans(line).collect(),
            };
            for command in examples.into_iter().flat_map(commands) {
                count += 1;
                let Err(error) = Cli::try_parse_from(help::with_report_implied(command)) else {
                    continue;
                };
                let is_allowed = match error.kind() {
                    ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => true,
                    // A sentence may name a command without its arguments.
                    ErrorKind::MissingRequiredArgument
                    | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => block.is_none(),
                    _ => false,
                };
                if !is_allowed {
                    faults.push(format!("{}: {line}\n{error}", page.display()));
                }
            }
        }
    }
    assert!(count > 100, "{count}");
    assert_none(&faults);
}

#[test]
fn every_message_in_troubleshooting_is_the_products_own() {
    let sources = product_sources().concat();
    let sources = Regex::new(r"\\\n\s*").unwrap().replace_all(&sources, "");
    let page = read(Path::new("docs/troubleshooting.md"));
    let rows = table_rows(&page, "Message");
    assert!(rows.len() > 10, "{rows:?}");
    // An ellipsis stands for a part that varies.
    let parts = rows.iter().flat_map(|row| code_spans(row[0])).flat_map(|it| it.split('…'));
    let unknown = parts.filter(|part| !sources.contains(part.trim()));
    assert_none(&Vec::from_iter(unknown.map(String::from)));
}
