//! The ledger that the machines send to, and what people do to it.

use fastrand::Rng;
use jiff::Timestamp;

use crate::damage::harm;
use crate::support::clock::{self, TWO_YEARS};
use crate::support::everyday::DATA;
use crate::support::otlp::time;
use crate::support::{Sandbox, Server};

#[derive(Debug, Clone, Copy)]
pub(super) enum Mishap {
    Delete,
    RestoreBackup,
    RestoreFiles,
    Damage,
    Switch,
    ClockAhead,
    ClockBehind,
}

impl Mishap {
    pub(super) const ALL: [Self; 7] = [
        Self::Delete,
        Self::RestoreBackup,
        Self::RestoreFiles,
        Self::Damage,
        Self::Switch,
        Self::ClockAhead,
        Self::ClockBehind,
    ];
}

/// Two homes, of which the first is in use.
pub(super) struct Ledgers {
    homes: [Sandbox; 2],
    /// Of the next receiver's clock.
    days_ahead: i64,
}

impl Ledgers {
    pub(super) fn new(homes: [Sandbox; 2]) -> Self {
        // It keeps every request, unless the clock is believed when it jumps.
        for home in &homes {
            home.say(&format!("retention {}", requests_age() + 100));
            save(home);
        }
        Self { homes, days_ahead: 0 }
    }

    pub(super) fn serve(&mut self) -> Server {
        let home = &self.homes[0];
        home.start(&mut clock::shifted(
            home.command(&["serve"]),
            std::mem::take(&mut self.days_ahead),
        ))
    }

    /// The receiver has been killed.
    pub(super) fn suffer(&mut self, mishap: Mishap, random: &mut Rng) {
        let home = &self.homes[0];
        match mishap {
            Mishap::Delete => home.remove(DATA),
            Mishap::RestoreBackup => {
                home.remove(DATA);
                home.say("restore saved.backup");
            }
            Mishap::RestoreFiles => home.copy_over("saved", DATA),
            Mishap::Damage => {
                save(home);
                harm::a_random_part(home, random);
            }
            Mishap::Switch => {
                save(home);
                self.homes.swap(0, 1);
            }
            Mishap::ClockAhead | Mishap::ClockBehind if !clock::can_shift() => {}
            Mishap::ClockAhead => {
                save(home);
                self.days_ahead = TWO_YEARS;
            }
            // To before any request was made.
            Mishap::ClockBehind => self.days_ahead = -requests_age() - 100,
        }
    }
}

/// Takes the backup and the copy that a later mishap goes back to.
fn save(home: &Sandbox) {
    home.say("backup saved.backup");
    home.copy_over(DATA, "saved");
}

/// In days.
fn requests_age() -> i64 {
    Timestamp::now().duration_since(time(super::history::TIME)).as_hours() / 24
}
