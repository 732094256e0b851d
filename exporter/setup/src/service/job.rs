//! Makes a command, and what it needs of this shell, fit to be started from anywhere.

use anyhow::{Context, Result};
use tokenledger_exporter::Agent;

use super::Job;
use crate::program;

/// What a service needs of its installer's environment, besides our settings and OpenTelemetry's.
const CARRIED: [&str; 14] = [
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CLAUDE_CONFIG_DIR",
    "TOKENLEDGER_HOME",
    "TOKENLEDGER_TOKEN",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "XDG_DATA_HOME",
    "XDG_CACHE_HOME",
    "TZ",
];
/// A service starts in another folder, so these variables' and flags' paths are made absolute.
const PATH_ENDINGS: [&str; 10] = [
    "_HOME",
    "_DIR",
    "_FILE",
    "_CERT",
    "_CERTIFICATE",
    "_CLIENT_KEY",
    "_TLS_KEY",
    "_ENGINE",
    "_DIRS",
    "_PATH",
];
const PATH_FLAGS: [&str; 3] = ["--claude-dir", "--tls-cert", "--tls-key"];

impl Job {
    /// Runs this program with `words`. `settings` names the variables that it reads.
    pub fn new(words: Vec<String>, settings: &[String]) -> Result<Self> {
        let mut command = vec![program::path()?];
        for word in words {
            let follows_flag =
                command.last().is_some_and(|last| PATH_FLAGS.contains(&last.as_str()));
            command.push(match word.split_once('=') {
                _ if follows_flag => absolute(&word)?,
                Some((flag, path)) if PATH_FLAGS.contains(&flag) => {
                    format!("{flag}={}", absolute(path)?)
                }
                _ => word,
            });
        }
        Ok(Self { command, variables: variables(settings)? })
    }
}

fn variables(settings: &[String]) -> Result<Vec<(String, String)>> {
    let mut carried = Vec::new();
    for (name, value) in std::env::vars_os().filter(|(_, value)| !value.is_empty()) {
        let Ok(name) = name.into_string() else { continue };
        let upper = name.to_uppercase();
        if CARRIED.contains(&upper.as_str())
            || name.starts_with("OTEL_EXPORTER_OTLP_")
            || settings.contains(&name)
            || Agent::variables().any(|moves_files| moves_files == name)
        {
            let value = value.into_string().ok().with_context(|| format!("{name} is not UTF-8"))?;
            let is_path = PATH_ENDINGS.iter().any(|ending| name.ends_with(ending));
            carried.push((name, if is_path { absolute(&value)? } else { value }));
        }
    }
    carried.sort();
    Ok(carried)
}

/// One path, or a list of them with commas. The exporter itself expands a `~`.
fn absolute(paths: &str) -> Result<String> {
    let whole = std::path::Path::new(paths);
    if whole.is_absolute() && (whole.exists() || !paths.contains(',')) {
        return Ok(paths.into());
    }
    let one = |path: &str| -> Result<String> {
        Ok(if path.starts_with('~') {
            path.into()
        } else {
            std::path::absolute(path)?.display().to_string()
        })
    };
    Ok(paths.split(',').map(str::trim).map(one).collect::<Result<Vec<_>>>()?.join(","))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_path_of_a_list_becomes_absolute() {
        let here = std::env::current_dir().unwrap().join("work");
        let (root, here) = (here.ancestors().last().unwrap().display(), here.display());
        let list = super::absolute(&format!("{root}a, work,~/b")).unwrap();
        assert_eq!(list, format!("{root}a,{here},~/b"));
    }
}
