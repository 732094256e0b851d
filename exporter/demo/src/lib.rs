//! A made-up month of usage, sent as its real senders would send it.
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

use std::net::SocketAddr;

use anyhow::Result;
use fastrand::Rng;
use jiff::Zoned;

use self::month::Month;
use self::post::Post;

const TOPICS: &[fn(&Month, &mut Rng, &mut Post)] = &[
    transcripts::tell,
    telemetry::tell,
    timeline::tell,
    activity::tell,
    limits::tell,
    agents::tell,
];
const SEED: u64 = 7;

/// Sends the month that ends at `now` to a receiver on this machine.
pub async fn send_month(now: &Zoned, receiver: SocketAddr, token: &str) -> Result<()> {
    let month = Month::ending(now, &mut Rng::with_seed(SEED))?;
    let mut post = Post::default();
    // Each has its own random numbers, so that changing one leaves the others as they were.
    TOPICS.iter().for_each(|tell| tell(&month, &mut Rng::with_seed(SEED + 1), &mut post));
    post.send(receiver, token).await
}

#[cfg(test)]
mod tests {
    use jiff::ToSpan;

    use super::*;

    #[test]
    fn at_any_hour_of_the_week_the_month_has_hits_and_an_open_block() {
        let monday: Zoned = "2026-03-23T00:20[Europe/Berlin]".parse().unwrap();
        for hours in (0..168).step_by(13) {
            let now = &monday + hours.hours();
            let month = Month::ending(&now, &mut Rng::with_seed(SEED)).unwrap();
            let hits = month.windows.iter().filter(|window| window.hit.is_some()).count();
            let last = month.windows.last().unwrap();
            assert!((3..12).contains(&hits), "{hits} hits at {now}");
            assert!(last.reset > now.timestamp() && last.hit.is_none(), "{now}");
        }
    }

    #[test]
    fn on_any_day_of_the_week_session_ids_are_like_claude_codes() {
        let monday: Zoned = "2026-03-23T12:00[Europe/Berlin]".parse().unwrap();
        for days in 0..7 {
            let month = Month::ending(&(&monday + days.days()), &mut Rng::with_seed(SEED)).unwrap();
            for session in &month.sessions {
                assert_eq!((session.id.len(), &session.id[13..15]), (36, "-4"), "{}", session.id);
            }
        }
    }
}
