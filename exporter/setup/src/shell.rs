//! The shells in which Claude Code runs our commands, and we a user's status line.
//!
//! On Windows a hook or a status line runs in Git Bash, or without that in PowerShell, and the
//! headers helper runs in cmd. Git may come or go after `setup`, so one line has to suit both.

use std::process::Command;

use anyhow::Result;

/// The words of a command line, or none if its quotes do not match.
pub fn words(line: &str) -> Vec<String> {
    shlex::split(line).unwrap_or_default()
}

/// The command line of a hook or a status line.
pub(crate) fn line<'a>(words: impl IntoIterator<Item = &'a str>) -> Result<String> {
    match cfg!(windows) {
        true => Ok(Vec::from_iter(words.into_iter().map(for_bash_and_powershell)).join(" ")),
        false => Ok(shlex::try_join(words)?),
    }
}

/// The command line of the headers helper. Neither a path nor a URL holds a double quote.
pub(crate) fn helper_line(program: &str, endpoint: &str) -> Result<String> {
    match cfg!(windows) {
        true => Ok(format!(r#""{program}" otel-headers "{endpoint}""#)),
        false => line([program, "otel-headers", endpoint]),
    }
}

/// PowerShell takes a line that starts with a quote for text to print, so the quotes open only
/// where they must. The two escape nothing alike, but both join quoted parts into one word.
fn for_bash_and_powershell(word: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_./:=%".contains(it);
    let (plain, rest) = word.split_at(word.find(|it| !is_plain(it)).unwrap_or(word.len()));
    if rest.is_empty() && !plain.is_empty() {
        return word.to_owned();
    }
    // PowerShell takes the typographic ones for quotes too.
    let quoted = rest.chars().map(|it| match it {
        '\'' | '\u{2018}'..='\u{201b}' => format!(r#"'"{it}"'"#),
        _ => it.into(),
    });
    let quoted = format!("'{}'", String::from_iter(quoted));
    // Two together would be an escaped one to PowerShell.
    if rest.is_empty() { quoted } else { format!("{plain}{}", quoted.replace("''", "")) }
}

/// Runs `line` as Claude Code would.
#[cfg(unix)]
pub fn command(line: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", line]);
    command
}

/// Runs `line` as Claude Code would.
#[cfg(windows)]
pub fn command(line: &str) -> Command {
    let Some(bash) = git_bash() else {
        let mut command = Command::new(which::which("pwsh").unwrap_or("powershell".into()));
        command.args(["-NoProfile", "-NonInteractive", "-Command", line]);
        return command;
    };
    // Git Bash has rules of its own for the backslashes in its arguments.
    let mut command = Command::new(bash);
    command.args(["-c", r#"eval "$TOKENLEDGER_WRAPPED""#]).env("TOKENLEDGER_WRAPPED", line);
    command
}

/// The `bash` on `PATH` may be the one that starts WSL.
#[cfg(windows)]
fn git_bash() -> Option<std::path::PathBuf> {
    let variable = |name| std::env::var_os(name).map(std::path::PathBuf::from);
    // Its git.exe is in cmd, bin or mingw64/bin.
    let git = which::which("git").unwrap_or_default();
    let folders = git.ancestors().skip(2).take(2).map(Into::into);
    let folders = folders.chain(variable("ProgramFiles").map(|it| it.join("Git")));
    let usual = folders.map(|folder| folder.join(r"bin\bash.exe"));
    variable("CLAUDE_CODE_GIT_BASH_PATH").into_iter().chain(usual).find(|it| it.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_windows_path_stays_one_word_and_starts_with_no_quote() {
        for (word, written) in [
            ("C:/bin/tokenledger.exe", "C:/bin/tokenledger.exe"),
            ("C:/Ann Lee/$a&b.exe", "C:/Ann' Lee/$a&b.exe'"),
            ("C:/O'Brien/a.exe", r#"C:/O"'"'Brien/a.exe'"#),
            ("C:/Zoë’s/a.exe", r#"C:/Zo'ë'"’"'s/a.exe'"#),
            ("session,day", "session',day'"),
            ("", "''"),
        ] {
            assert_eq!(for_bash_and_powershell(word), written);
            assert_eq!(words(written), [word]);
        }
    }
}
