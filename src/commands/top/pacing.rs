//! When to ask again. An answer with nothing new is cheap. One with new usage makes the receiver
//! resolve that first, which takes several times as long, so those are rationed.

use std::time::Duration;

/// With no sign of new usage: other machines give none.
const QUIET: Duration = Duration::from_secs(20);
/// Work that goes on is shown this often, as it is on the status line.
const SUSTAINED: Duration = Duration::from_secs(10);
/// After a pause, this many changes are shown as they come.
const BURST: f64 = 3.0;
const SOONEST: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(5);
/// A slow ledger rests this many times as long as it worked, up to a minute.
const REST_FACTOR: u32 = 5;
const LONGEST_REST: Duration = Duration::from_secs(60);

pub struct Pacing {
    fixed: Option<Duration>,
    /// How many changes may be shown without a wait. It grows back with time.
    allowance: f64,
    last: Outcome,
    /// The quicker of the last two, so that one slow answer holds up nothing.
    took: [Duration; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Same,
    Changed,
    Failed,
}

/// Why there may be something to see.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Time,
    /// This machine has sent something.
    Sent,
    /// Someone has turned to the screen.
    Looked,
    Asked,
}

impl Pacing {
    pub fn new(fixed: Option<Duration>) -> Self {
        Self { fixed, allowance: BURST, last: Outcome::Same, took: Default::default() }
    }

    /// Of an answer that came `after` the one before.
    pub fn note(&mut self, outcome: Outcome, after: Duration, took: Duration) {
        self.allowance = (self.allowance + after.div_duration_f64(SUSTAINED)).min(BURST);
        if outcome == Outcome::Changed {
            self.allowance = (self.allowance - 1.0).max(0.0);
        }
        self.last = outcome;
        self.took = [self.took[1], took];
    }

    /// How long after the last answer the next is due.
    pub fn wait(&self, reason: Reason) -> Duration {
        let rest = (self.took[0].min(self.took[1]) * REST_FACTOR).min(LONGEST_REST);
        let allowed = SUSTAINED.mul_f64((1.0 - self.allowance).max(0.0)).max(rest);
        match (reason, self.fixed) {
            (Reason::Asked, _) => Duration::ZERO,
            _ if self.last == Outcome::Failed => RETRY,
            (_, Some(fixed)) => fixed,
            (Reason::Looked, _) => SOONEST,
            (Reason::Time, _) if self.last == Outcome::Changed => SUSTAINED.max(rest),
            (Reason::Sent, _) => allowed.max(SOONEST),
            (Reason::Time, _) => allowed.max(QUIET),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(pacing: &mut Pacing, outcome: Outcome, reason: Reason, took: f64) -> Vec<u64> {
        let next = |_| {
            let wait = pacing.wait(reason);
            pacing.note(outcome, wait, Duration::from_secs_f64(took));
            wait.as_secs_f64().round() as u64
        };
        (0..7).map(next).collect()
    }

    #[test]
    fn new_work_shows_at_once_and_work_that_goes_on_is_rationed() {
        let pacing = &mut Pacing::new(None);
        assert_eq!(waits(pacing, Outcome::Changed, Reason::Sent, 0.2), [3, 3, 3, 4, 10, 10, 10]);
        assert_eq!([Reason::Looked, Reason::Asked].map(|it| pacing.wait(it).as_secs()), [3, 0]);
        assert_eq!(waits(pacing, Outcome::Same, Reason::Time, 0.2), [10, 20, 20, 20, 20, 20, 20]);
        assert_eq!(pacing.wait(Reason::Sent), SOONEST);
        assert_eq!(waits(pacing, Outcome::Same, Reason::Time, 8.0)[..3], [20, 20, 40]);
        assert_eq!(waits(pacing, Outcome::Failed, Reason::Time, 0.0)[1..3], [5, 5]);
        let fixed = &mut Pacing::new(Some(Duration::from_secs(2)));
        assert_eq!(waits(fixed, Outcome::Changed, Reason::Time, 4.0), [2; 7]);
    }
}
