//! `report active`

use anyhow::{Result, bail};

use super::output::Report;
use super::reporter::Reporter;

#[derive(clap::Args, serde::Serialize, serde::Deserialize)]
#[group(id = "active")]
pub struct Args {}

impl Args {
    pub async fn run(self, _reporter: &Reporter<'_>) -> Result<Report> {
        bail!("not built yet")
    }
}
