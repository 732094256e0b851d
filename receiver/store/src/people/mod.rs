//! What owners have said of a team: who is in it, what their seats cost, and whose its machines are.

mod enrolments;
mod roster;
mod seats;

pub use self::enrolments::Enrolment;
pub use self::roster::{Import, Imported, Listed, NO_SEAT, Period};
pub use self::seats::SeatPrice;
