//! The plans that an account has had, in order of time.

use serde::{Deserialize, Serialize};

use crate::{DAY, Millis};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub since_ms: Millis,
    pub name: String,
    /// For a month.
    pub price_usd: Option<f64>,
    pub renewal_day: u8,
}

/// Each plan lasts until the next begins. There is always one, and the first begins at 0.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct History(Vec<Plan>);

impl History {
    pub fn of(plan: Plan) -> Self {
        Self(vec![Plan { since_ms: 0, ..plan }])
    }

    pub fn plans(&self) -> &[Plan] {
        &self.0
    }

    pub fn at(&self, time: Millis) -> &Plan {
        &self.0[self.index_at(time)]
    }

    fn index_at(&self, time: Millis) -> usize {
        self.0.iter().rposition(|plan| plan.since_ms <= time).unwrap_or(0)
    }

    /// Puts `plan` in place of whatever there was from its start up to `until`, or for good.
    pub fn set(&mut self, plan: Plan, until: Option<Millis>) {
        let after = until.map(|until| Plan { since_ms: until, ..self.at(until).clone() });
        self.0.retain(|it| {
            it.since_ms < plan.since_ms || until.is_some_and(|until| it.since_ms > until)
        });
        self.0.extend([plan].into_iter().chain(after));
        self.tidy();
    }

    /// When a change that is made at `now` begins. One of the last day was a slip, and is replaced.
    pub fn change_time(&self, now: Millis) -> Millis {
        Some(self.at(now).since_ms).filter(|since| *since > now - DAY).unwrap_or(now)
    }

    /// Takes over what differs between two states of the settings. A new price is a new plan. If it
    /// comes with a new renewal day, it began at the last such day, `renewed`. All else only corrects
    /// the present plan.
    pub fn follow(&mut self, old: &Plan, new: Plan, now: Millis, renewed: Millis) {
        let index = self.index_at(now);
        if new.price_usd != old.price_usd && new.price_usd != self.0[index].price_usd {
            let renews = new.renewal_day != old.renewal_day && renewed > self.0[index].since_ms;
            let since_ms = if renews { renewed } else { self.change_time(now) };
            let renewal_day = match new.renewal_day != old.renewal_day {
                true => new.renewal_day,
                false => self.0[index].renewal_day,
            };
            return self.set(Plan { since_ms, renewal_day, ..new }, None);
        }
        if new.name != old.name {
            self.0[index].name = new.name;
        }
        if new.renewal_day != old.renewal_day {
            let was = self.0[index].renewal_day;
            let same_cycles = self.0[..=index].iter_mut().rev();
            for plan in same_cycles.take_while(|plan| plan.renewal_day == was) {
                plan.renewal_day = new.renewal_day;
            }
        }
        self.tidy();
    }

    /// When the limits changed, as far as the prices tell.
    pub fn price_changes(&self) -> Vec<Millis> {
        let mut priced = Vec::from_iter(self.0.iter().filter(|plan| plan.price_usd.is_some()));
        priced.dedup_by_key(|plan| plan.price_usd);
        priced.iter().skip(1).map(|plan| plan.since_ms).collect()
    }

    fn tidy(&mut self) {
        self.0.sort_by_key(|plan| plan.since_ms);
        self.0.dedup_by(|next, plan| *plan == Plan { since_ms: plan.since_ms, ..next.clone() });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(day: i64, price: f64, renewal_day: u8) -> Plan {
        let price_usd = Some(price).filter(|price| *price > 0.0);
        Plan { since_ms: day * DAY, name: String::new(), price_usd, renewal_day }
    }

    #[test]
    fn a_range_leaves_what_is_outside_it() {
        let mut history = History::of(plan(0, 100.0, 1));
        history.set(plan(50, 200.0, 1), None);
        history.set(plan(40, 20.0, 1), Some(60 * DAY));
        assert_eq!(history.0, [plan(0, 100.0, 1), plan(40, 20.0, 1), plan(60, 200.0, 1)]);
        history.set(plan(0, 200.0, 1), Some(60 * DAY));
        assert_eq!(history.0, [plan(0, 200.0, 1)]);
    }

    #[test]
    fn a_price_that_is_put_back_within_a_day_leaves_no_trace() {
        let (small, large) = (plan(0, 100.0, 1), plan(0, 200.0, 1));
        let mut history = History::of(small.clone());
        history.follow(&small, large.clone(), 50 * DAY, 40 * DAY);
        assert_eq!(history.price_changes(), [50 * DAY]);
        history.follow(&large, small.clone(), 50 * DAY + 1000, 40 * DAY);
        assert_eq!(history.0, [small]);
    }

    #[test]
    fn a_new_renewal_day_dates_a_new_price_and_alone_is_a_correction() {
        let mut history = History::of(plan(0, 100.0, 1));
        history.follow(&plan(0, 100.0, 1), plan(0, 200.0, 9), 50 * DAY, 47 * DAY);
        history.follow(&plan(0, 200.0, 9), plan(0, 200.0, 8), 55 * DAY, 46 * DAY);
        assert_eq!(history.0, [plan(0, 100.0, 1), plan(47, 200.0, 8)]);
    }

    #[test]
    fn a_time_with_no_price_changes_no_limit() {
        let history = History(vec![plan(0, 100.0, 1), plan(9, 0.0, 1), plan(20, 100.0, 1)]);
        assert!(history.price_changes().is_empty());
    }
}
