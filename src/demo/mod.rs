//! A throwaway home, and a made-up month to fill it with.
//!
//! [`Month`] says what happened. Each of [`TOPICS`] tells its part of that as records.

mod activity;
mod agents;
mod cast;
mod limits;
mod month;
mod post;
mod telemetry;
mod timeline;
mod transcripts;

use std::net::TcpListener;

use anyhow::{Context as _, Result};
use fastrand::Rng;
use jiff::{Timestamp, ToSpan};
use tempfile::TempDir;
use tokenledger_receiver::Local;

use self::month::Month;
use self::post::Post;
use crate::config::{ANY_PORT, Context, Settings};
use crate::home::Home;
use crate::zone::Zone;

const TOPICS: &[fn(&Month, &mut Rng, &mut Post)] = &[
    transcripts::tell,
    telemetry::tell,
    timeline::tell,
    activity::tell,
    limits::tell,
    agents::tell,
];
const SEED: u64 = 7;
const DAYS_INTO_CYCLE: i32 = 19;

/// The demo's context, and its folder, which is removed when dropped. Of the user's own settings
/// it takes only those that cannot lead to their ledger.
pub fn context(user: &Context) -> Result<(Context, TempDir)> {
    let folder =
        TempDir::with_prefix("tokenledger-demo-").context("cannot create the demo's folder")?;
    let own = user.settings.clone();
    let now =
        Timestamp::now().to_zoned(Zone::named_or_local(own.timezone.as_deref())?.rules().clone());
    let settings = Settings {
        // On the usual ports, real usage would arrive here and be thrown away with the rest.
        http: ANY_PORT.into(),
        grpc: ANY_PORT.into(),
        sql: if TcpListener::bind(&own.sql).is_ok() { own.sql } else { ANY_PORT.into() },
        privacy_is_fixed: true,
        sql_password: own.sql_password,
        engine: own.engine,
        engine_sha256: own.engine_sha256,
        log: own.log,
        log_format: own.log_format,
        timezone: own.timezone,
        plan_name: "Max 5x".into(),
        plan_price: Some(100.0),
        renewal_day: now.date().checked_sub(DAYS_INTO_CYCLE.days())?.day().unsigned_abs(),
        ..Settings::default()
    };
    Ok((
        Context { home: Home::in_folder(folder.path(), user.home.cache.clone()), settings },
        folder,
    ))
}

/// Sends the month that ends now to the demo's receiver.
pub async fn fill(context: &Context, receiver: &Local) -> Result<()> {
    let zone = Zone::named_or_local(context.settings.timezone.as_deref())?;
    let month =
        Month::ending(&Timestamp::now().to_zoned(zone.rules().clone()), &mut Rng::with_seed(SEED))?;
    let mut post = Post::default();
    // Each has its own random numbers, so that changing one leaves the others as they were.
    TOPICS.iter().for_each(|tell| tell(&month, &mut Rng::with_seed(SEED + 1), &mut post));
    post.send(receiver).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_any_hour_of_the_week_the_month_has_hits_and_an_open_block() {
        let monday: jiff::Zoned = "2026-03-23T00:20[Europe/Berlin]".parse().unwrap();
        for hours in (0..168).step_by(13) {
            let now = &monday + hours.hours();
            let month = Month::ending(&now, &mut Rng::with_seed(SEED)).unwrap();
            let hits = month.windows.iter().filter(|window| window.hit.is_some()).count();
            let last = month.windows.last().unwrap();
            assert!((3..12).contains(&hits), "{hits} hits at {now}");
            assert!(last.reset > now.timestamp() && last.hit.is_none(), "{now}");
        }
    }
}
