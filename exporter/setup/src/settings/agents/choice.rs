//! Which agents this machine has, and which of them its settings choose.

use anyhow::Result;
use tokenledger_exporter::client::Client;
use tokenledger_exporter::{Agent, Trust};

/// A home that names no receiver is about to have its own ledger.
pub fn chosen(client: &Client<'_>) -> Result<Vec<Agent>> {
    let destination = client.destination()?;
    Ok(match destination.trust() {
        Trust::Named => destination.agents().to_vec(),
        _ => client.agents_for(true),
    })
}

/// Chosen or not.
pub fn every(client: &Client<'_>) -> Vec<Agent> {
    Client { agents: &[], ..client.clone() }.agents_for(true)
}

pub fn is_installed(agent: &Agent) -> bool {
    agent.dirs().iter().any(|dir| dir.exists())
}

/// Those that are installed, and left out only because the settings make no choice.
pub fn unsent(client: &Client<'_>) -> Result<Vec<Agent>> {
    let (chosen, mut agents) = (chosen(client)?, client.agents_for(true));
    agents.retain(|agent| is_installed(agent) && !chosen.contains(agent));
    Ok(agents)
}
