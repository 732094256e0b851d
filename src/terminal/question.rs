//! Asks the person at the terminal, a line at a time.

use std::io::{self, IsTerminal};

use anyhow::Result;

pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks until `read` makes something of the answer. `None` once the input has ended.
pub fn ask<T>(question: &str, read: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>> {
    eprint!("{question} ");
    loop {
        let mut answer = String::new();
        if io::stdin().read_line(&mut answer)? == 0 {
            eprintln!();
            return Ok(None);
        }
        match read(answer.trim()) {
            Ok(value) => return Ok(Some(value)),
            Err(hint) => eprint!("{hint}: "),
        }
    }
}

/// Enter gives `usual`, and the end of the input no.
pub fn confirm(question: &str, usual: bool) -> Result<bool> {
    let read = |answer: &str| match &*answer.to_lowercase() {
        "" => Ok(usual),
        "y" | "yes" => Ok(true),
        "n" | "no" => Ok(false),
        _ => Err("Answer y or n".into()),
    };
    Ok(ask(&format!("{question} {}", if usual { "[Y/n]" } else { "[y/N]" }), read)?
        .unwrap_or(false))
}
