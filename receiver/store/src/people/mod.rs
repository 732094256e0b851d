//! What owners have said of a team: who is in it, what their seats cost, and whose its machines are.

mod enrolments;

pub use self::enrolments::Enrolment;
