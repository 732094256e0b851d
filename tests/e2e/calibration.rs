//! The calibration, on simulated accounts whose limits and untracked use are known.
//! `cargo test --test e2e calibration -- --nocapture` prints the errors that docs/performance.md gives,
//! and `SIMULATION_SEED` draws other accounts.

use std::collections::HashMap;

use fastrand::Rng;

use crate::support::Sandbox;
use crate::support::plans::{DAY, HOUR, Plan};

const SEED: u64 = 1;
const DAYS: u32 = 20;
const ACCOUNTS_EACH: usize = 5;
/// About how much of the use is untracked.
const UNTRACKED: [f64; 4] = [0.0, 0.1, 0.25, 0.4];
const WINDOWS: [(&str, f64); 2] = [("five_hour", 5.0 * HOUR), ("seven_day", 7.0 * DAY)];

/// A call, in the session that made it, or else untracked.
struct Use {
    ago: f64,
    usd: f64,
    session: Option<String>,
}

/// What the ledger has to find out about one window.
#[derive(Default)]
struct Meter {
    limit: f64,
    reset_ago: f64,
    used: f64,
    /// Tracked and untracked dollars since the last reading, and up to it.
    unread: [f64; 2],
    read: [f64; 2],
}

fn between(rng: &mut Rng, least: f64, most: f64) -> f64 {
    least + rng.f64() * (most - least)
}

/// Sessions and untracked bursts fall at random in the same ten hours of each day, so they overlap.
fn uses(rng: &mut Rng, limit: f64, untracked: f64) -> Vec<Use> {
    let mut uses = Vec::new();
    for day in 1..=DAYS {
        for _ in 0..rng.u32(2..7) {
            let is_tracked = rng.f64() >= untracked;
            let session = is_tracked.then(|| format!("s{}", uses.len()));
            let mut ago = f64::from(day) * DAY - between(rng, 0.0, 10.0 * HOUR);
            for _ in 0..rng.u32(10..50) {
                ago -= between(rng, 0.2, 4.0);
                // Most calls are small, and a few take several points at once.
                let usd = limit * (0.002 + 0.03 * rng.f64().powi(4));
                uses.push(Use { ago, usd, session: session.clone() });
            }
        }
    }
    uses.sort_by(|one, other| other.ago.total_cmp(&one.ago));
    uses
}

fn simulate(rng: &mut Rng, untracked: f64) -> (Plan, [Meter; 2]) {
    let limit = between(rng, 20.0, 300.0);
    let mut meters = [limit, limit * between(rng, 8.0, 12.0)].map(|limit| Meter {
        limit,
        reset_ago: f64::MAX,
        ..Meter::default()
    });
    // Whether the meter rounds down or to the nearest is not known.
    let rounding = if rng.bool() { 0.0 } else { 0.5 };
    let (mut plan, mut last_shown) = (Plan::new(), HashMap::new());
    for Use { ago, usd, session } in uses(rng, limit, untracked) {
        for (meter, (_, length)) in meters.iter_mut().zip(WINDOWS) {
            if ago <= meter.reset_ago {
                (meter.reset_ago, meter.used, meter.unread) = (ago.ceil() - length, 0.0, [0.0; 2]);
            }
        }
        // The user stops short, so no limit is ever hit.
        if meters.iter().any(|meter| meter.used > 0.9 * meter.limit) {
            continue;
        }
        // The meter does not weigh a call quite as API prices do.
        let weight = usd * between(rng, 0.8, 1.2);
        let (is_late, delay) = (rng.bool(), between(rng, 0.0, 0.1));
        for (meter, (window, _)) in meters.iter_mut().zip(WINDOWS) {
            meter.used += weight;
            meter.unread[usize::from(session.is_none())] += weight;
            let Some(session) = &session else { continue };
            // Half the readings do not count their own call yet.
            let shown = meter.used - if is_late { weight } else { 0.0 };
            let percent = (100.0 * shown / meter.limit + rounding).floor();
            if last_shown.insert((session.clone(), window), percent) != Some(percent) {
                plan.read(ago - delay, session, window, percent, meter.reset_ago);
            }
            let unread = std::mem::take(&mut meter.unread);
            meter.read = [meter.read[0] + unread[0], meter.read[1] + unread[1]];
        }
        if session.is_some() {
            plan.spend(ago, usd);
        }
    }
    (plan, meters)
}

#[test]
fn a_hidden_limit_and_the_untracked_share_are_recovered() {
    let seed = std::env::var("SIMULATION_SEED").map_or(SEED, |seed| seed.parse().unwrap());
    let (sandbox, mut rng) = (Sandbox::new(), Rng::with_seed(seed));
    let server = sandbox.serve();
    let mut truths = Vec::new();
    for untracked in UNTRACKED.into_iter().flat_map(|share| [share; ACCOUNTS_EACH]) {
        let (plan, meters) = simulate(&mut rng, untracked);
        plan.send_to(&format!("a{:02}", truths.len()), &sandbox, &server);
        truths.push(meters);
    }

    let mut worst = [0.0_f64; 2];
    for (index, (window, _)) in WINDOWS.into_iter().enumerate() {
        let found = server.rows(&format!(
            "SELECT * FROM limit_status WHERE `window` = '{window}' ORDER BY workspace"
        ));
        assert_eq!(found.len(), truths.len());
        let mut errors = [Vec::new(), Vec::new()];
        for (row, meters) in found.iter().zip(&truths) {
            assert_eq!(row["limit_basis"], "calibrated", "{row}");
            let Meter { limit, read: [tracked, untracked], .. } = meters[index];
            let share = untracked / (tracked + untracked);
            errors[0].push((row["limit_usd"].as_f64().unwrap() / limit - 1.0).abs());
            errors[1].push((row["unseen_share"].as_f64().unwrap() - share).abs());
        }
        for ((errors, worst), name) in errors.iter_mut().zip(&mut worst).zip(["limit", "share"]) {
            errors.sort_by(f64::total_cmp);
            let (median, most) = (errors[errors.len() / 2], errors[errors.len() - 1]);
            println!("{window} {name}: median error {median:.3}, largest {most:.3}");
            *worst = worst.max(most);
        }
    }
    assert!(worst[0] < 0.1 && worst[1] < 0.08, "{worst:?}");
}
