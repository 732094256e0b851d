//! The ports of this home's receiver, where the user has chosen none.
//!
//! They are the usual ones if those are free. A port that agents or the service have been told of
//! is kept in the state folder, and comes first from then on.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokenledger_exporter::client::Home;
use tokenledger_files::{create_private_dir, versioned};
use tokenledger_receiver::Addresses;

use crate::config::{ANY_PORT, Settings};

pub const HTTP: &str = "http";
const VERSION: u32 = 1;
/// 4318 yields to 14318, 14328 and so on, which are below those that a system hands out by itself.
const FIRST_STEP: u16 = 10_000;
const STEP: u16 = 10;
const TRIES: u16 = 100;

#[derive(Default, Serialize, Deserialize)]
struct Kept {
    /// By the name of the setting.
    addresses: BTreeMap<String, SocketAddr>,
}

impl Kept {
    fn path(home: &Home) -> PathBuf {
        home.state.join("ports.json")
    }

    fn read(home: &Home) -> Self {
        versioned::read_if_sound(&Self::path(home), VERSION).unwrap_or_default()
    }
}

/// A listener that has had to leave its port.
pub struct Move {
    pub key: &'static str,
    pub from: String,
    pub to: String,
}

fn unchosen(settings: &mut Settings) -> impl Iterator<Item = (&'static str, &mut String)> {
    let Settings { http, grpc, sql, chosen, .. } = settings;
    [(HTTP, http), ("grpc", grpc), ("sql", sql)].into_iter().filter(|it| !chosen.contains(it.0))
}

pub fn apply_kept(home: &Home, settings: &mut Settings) {
    let kept = Kept::read(home).addresses;
    for (key, address) in unchosen(settings) {
        *address = kept.get(key).map_or_else(|| address.clone(), ToString::to_string);
    }
}

/// Whether the port that `key` has left is one that other programs were told of.
pub fn was_kept(home: &Home, Move { key, from, .. }: &Move) -> bool {
    Kept::read(home).addresses.get(*key).is_some_and(|kept| kept.to_string() == *from)
}

/// An address that other machines can reach is never taken up again without being asked for.
pub fn keep(home: &Home, key: &str, address: &str) -> Result<()> {
    let is_fit = |address: &SocketAddr| address.ip().is_loopback() && address.port() != 0;
    let Some(address) = address.parse().ok().filter(is_fit) else { return Ok(()) };
    let mut kept = Kept::read(home);
    if kept.addresses.insert(key.into(), address) != Some(address) {
        create_private_dir(&home.state)?;
        versioned::write(&Kept::path(home), VERSION, &kept)?;
    }
    Ok(())
}

/// Those of a running receiver that the settings would not give it again.
pub fn keep_all(home: &Home, settings: &Settings, running: Addresses) -> Result<()> {
    let mut settings = settings.clone();
    let in_use = [(HTTP, Some(running.http)), ("grpc", Some(running.grpc)), ("sql", running.sql)];
    for (key, _) in unchosen(&mut settings) {
        if let Some((_, Some(address))) = in_use.iter().find(|it| it.0 == key) {
            keep(home, key, &address.to_string())?;
        }
    }
    Ok(())
}

/// Gives a free port to each listener whose own is busy and was not chosen.
pub fn avoid_busy(settings: &mut Settings) -> Vec<Move> {
    let mut usual = Settings::default();
    let usual = BTreeMap::from_iter(unchosen(&mut usual));
    let busy = unchosen(settings).filter(|(_, address)| is_busy(address));
    let moved = busy.map(|(key, address)| {
        let to = free_near(usual[key]);
        Move { key, from: std::mem::replace(address, to.clone()), to }
    });
    moved.collect()
}

/// After a reload, a receiver stays where it has moved to.
pub fn stay(settings: &mut Settings, mut earlier: Settings) {
    let earlier = BTreeMap::from_iter(unchosen(&mut earlier));
    for (key, address) in unchosen(settings) {
        *address = earlier.get(key).map_or_else(|| address.clone(), |it| it.to_string());
    }
}

fn is_busy(address: &str) -> bool {
    TcpListener::bind(address).is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
}

fn free_near(usual: &str) -> String {
    let usual: SocketAddr = usual.parse().expect("a default is an address");
    let others = (0..TRIES).map(|step| usual.port() + FIRST_STEP + step * STEP);
    let mut addresses = [usual.port()]
        .into_iter()
        .chain(others)
        .map(|port| SocketAddr::new(usual.ip(), port).to_string());
    addresses.find(|address| !is_busy(address)).unwrap_or_else(|| ANY_PORT.into())
}
