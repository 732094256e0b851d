//! Writes Grafana's provisioning files and the dashboards. None of them holds a secret.

use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result};
use serde_json::Value;

use super::data_source::DataSource;
use crate::config::Context;

pub const PROVISIONING: &str = "provisioning";
pub const DASHBOARDS: &str = "dashboards";
/// Where the shipped provider looks for the dashboards.
pub const DASHBOARDS_IN_CONTAINER: &str = "/etc/tokenledger/dashboards";

const PROVIDER: &str = include_str!("../../../deploy/grafana/provisioning/dashboards/ledger.yaml");
const DATA_SOURCE: &str =
    include_str!("../../../deploy/grafana/provisioning/datasources/ledger.yaml");

/// Grafana will look for the dashboards at `seen_at`.
pub fn write(context: &Context, source: &DataSource, folder: &Path, seen_at: &Path) -> Result<()> {
    // A JSON string is YAML too. Grafana takes a single dollar for the start of a variable.
    let quoted = |text: &str| Value::from(text.replace('$', "$$")).to_string();
    let provider = PROVIDER.replace(DASHBOARDS_IN_CONTAINER, &quoted(&seen_at.to_string_lossy()));
    let data_source = DATA_SOURCE
        .replace(
            "defaultDatabase: ledger",
            &format!("defaultDatabase: {}", quoted(&source.database)),
        )
        .replace("secure: false", &format!("secure: {}", source.has_tls));
    publish(folder, &format!("{PROVISIONING}/dashboards/tokenledger.yaml"), &provider)?;
    publish(folder, &format!("{PROVISIONING}/datasources/tokenledger.yaml"), &data_source)?;

    let zone = context.settings.named_timezone()?.unwrap_or_else(|| "browser".into());
    for (name, json) in tokenledger_web::DASHBOARDS {
        let json = json.replace(r#""timezone": "browser""#, &format!(r#""timezone": "{zone}""#));
        publish(folder, &format!("{DASHBOARDS}/{name}.json"), &json)?;
    }
    Ok(())
}

/// Grafana runs as another user, who must be able to read it whatever our umask is.
fn publish(folder: &Path, relative: &str, text: &str) -> Result<()> {
    let path = folder.join(relative);
    let write = || {
        let parents = Vec::from_iter(path.ancestors().skip(1).take_while(|it| !it.exists()));
        for parent in parents.into_iter().rev() {
            fs::create_dir(parent)?;
            allow(parent, 0o755)?;
        }
        fs::write(&path, text)?;
        allow(&path, 0o644)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(unix)]
fn allow(path: &Path, mode: u32) -> std::io::Result<()> {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))
}

#[cfg(not(unix))]
fn allow(_: &Path, _: u32) -> std::io::Result<()> {
    Ok(())
}
