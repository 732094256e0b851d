//! Limits how often someone may do something, such as guess a code.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use super::Denied;

pub(super) const WINDOW: Duration = Duration::from_secs(5 * 60);
/// From everyone together. It also bounds the memory that this takes.
const TOTAL: usize = 1000;

pub(super) struct Throttle<K> {
    each: usize,
    recent: VecDeque<(Instant, K)>,
}

impl<K: PartialEq> Throttle<K> {
    pub(super) fn new(each: usize) -> Self {
        Self { each, recent: VecDeque::new() }
    }

    pub(super) fn check(&mut self, who: &K, now: Instant) -> Result<(), Denied> {
        self.recent.retain(|(time, _)| now.duration_since(*time) < WINDOW);
        let own = self.recent.iter().filter(|(_, seen)| seen == who).count();
        if own >= self.each || self.recent.len() >= TOTAL {
            return Err(Denied::TooManyAttempts);
        }
        Ok(())
    }

    pub(super) fn count(&mut self, who: K, now: Instant) {
        self.recent.push_back((now, who));
    }
}

/// One IPv6 host can use any address of its /64.
pub(super) fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_is_held_back_until_the_window_passes() {
        let (mut throttle, start) = (Throttle::new(2), Instant::now());
        let address = |text: &str| network(text.parse().unwrap());
        throttle.count(address("2001:db8::1"), start);
        assert!(throttle.check(&address("2001:db8::3"), start).is_ok());
        throttle.count(address("2001:db8::2"), start);
        assert!(throttle.check(&address("2001:db8::3"), start).is_err());
        assert!(throttle.check(&address("2001:db8:1::3"), start).is_ok());
        assert!(throttle.check(&address("2001:db8::3"), start + WINDOW).is_ok());
    }

    #[test]
    fn many_addresses_share_one_limit() {
        let (mut throttle, now) = (Throttle::new(2), Instant::now());
        (0..TOTAL as u32).for_each(|number| throttle.count(number, now));
        assert!(throttle.check(&u32::MAX, now).is_err());
    }
}
