//! Tells a running receiver how long readers' statements take.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::Query;

/// It is given whether a dashboard asked, and the time.
type Observer = Box<dyn Fn(bool, Duration) + Send>;

#[derive(Clone, Default)]
pub struct ReadTimes(Arc<Mutex<Option<Observer>>>);

/// A statement that runs until this is dropped.
pub(crate) struct TimedRead<'a> {
    times: &'a ReadTimes,
    is_for_dashboard: bool,
    began: Instant,
}

impl ReadTimes {
    /// In place of any earlier one, as after a reload.
    pub fn send_to(&self, observer: impl Fn(bool, Duration) + Send + 'static) {
        *self.0.lock().expect("no panic while locked") = Some(Box::new(observer));
    }

    pub(crate) fn begin(&self, query: &Query) -> TimedRead<'_> {
        TimedRead { times: self, is_for_dashboard: query.is_for_dashboard, began: Instant::now() }
    }
}

impl Drop for TimedRead<'_> {
    fn drop(&mut self) {
        if let Some(observer) = &*self.times.0.lock().expect("no panic while locked") {
            observer(self.is_for_dashboard, self.began.elapsed());
        }
    }
}
