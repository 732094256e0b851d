//! Five-hour blocks, and which of their hits came early.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::meter::{Kind, is_same_reset};
use crate::spend::{self, Spend};
use crate::{DAY, HOUR, LEAST_USD, Millis, last, quantile};

/// A limit is learned from the last so many hits, within so long.
const SAMPLES: usize = 5;
pub const SAMPLE_AGE: Millis = 90 * DAY;
/// A limit is out of date once so many times its value has been used without a hit.
pub(crate) const OUTGROWN: f64 = 1.5;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub start: Millis,
    pub end: Millis,
    /// Its end was observed.
    pub anchored: bool,
    pub requests: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub value_usd: Option<f64>,
    pub unpriced_calls: u64,
    pub unpriced_tokens: u64,
    pub models: Vec<String>,
    pub first_request: Option<Millis>,
    pub last_request: Option<Millis>,
    /// Of its first hit.
    pub hit_time: Option<Millis>,
    pub value_at_hit_usd: Option<f64>,
    /// If that hit came early: see [`mark_early_hits`].
    pub ceiling_usd: Option<f64>,
    /// Its meter was cleared, or stood full with no hit, so its value is no measure of the limit.
    pub exceeds_limit: bool,
}

/// The (start, end) of the blocks that `resets`, which are in order, anchor. Each starts five hours
/// before its reset, or at the reset before if that is later.
pub(crate) fn anchors(resets: &[Millis]) -> Vec<(Millis, Millis)> {
    let mut before = Millis::MIN;
    let anchor = |same: &[Millis]| {
        let end = same[same.len() - 1];
        (std::mem::replace(&mut before, end).max(end - Kind::FiveHour.length()), end)
    };
    resets.chunk_by(|a, b| is_same_reset(*a, *b)).map(anchor).collect()
}

/// The blocks from `from` on, when none is open then. A call in no anchored block opens one of five
/// hours from its hour. That is an estimate, so it gives up what overlaps its neighbours.
pub(crate) fn fold(
    from: Millis,
    anchors: &[(Millis, Millis)],
    hits: &[Millis],
    spend: &[Spend],
) -> Vec<Block> {
    let mut anchors = anchors.iter().filter(|(start, _)| *start >= from).peekable();
    let (mut blocks, mut free_from) = (Vec::new(), from);
    loop {
        let call = spend::between(spend, free_from, Millis::MAX).first().map(|part| part.first);
        let next_anchor = anchors.peek().map_or(Millis::MAX, |(start, _)| *start);
        let (start, end, opened, anchored) = match call.filter(|call| *call < next_anchor) {
            Some(call) => {
                let hour = call - call % HOUR;
                (hour.max(free_from), next_anchor.min(hour + Kind::FiveHour.length()), call, false)
            }
            None => match anchors.next() {
                Some(&(start, end)) => (start, end, start, true),
                None => return blocks,
            },
        };
        let hit =
            hits[hits.partition_point(|hit| *hit < opened)..].first().filter(|hit| **hit < end);
        let totals = totals(spend::between(spend, start, end), hit.copied());
        blocks.push(Block { start, end, anchored, ..totals });
        free_from = end;
    }
}

fn totals(spend: &[Spend], hit_time: Option<Millis>) -> Block {
    let sum = |of: fn(&Spend) -> u64| spend.iter().map(of).sum();
    let is_priced = spend.is_empty() || spend.iter().any(|part| part.value_usd.is_some());
    let up_to = |hit| spend::value(spend::between(spend, Millis::MIN, spend::after(hit)));
    Block {
        requests: sum(|part| part.requests),
        input_tokens: sum(|part| part.input_tokens),
        output_tokens: sum(|part| part.output_tokens),
        cache_read_tokens: sum(|part| part.cache_read_tokens),
        cache_write_tokens: sum(|part| part.cache_write_tokens),
        value_usd: is_priced.then(|| spend::value(spend)),
        unpriced_calls: sum(|part| part.unpriced_calls),
        unpriced_tokens: sum(|part| part.unpriced_tokens),
        models: BTreeSet::from_iter(spend.iter().map(|part| &part.model))
            .into_iter()
            .cloned()
            .collect(),
        first_request: spend.first().map(|part| part.first),
        last_request: spend.iter().map(|part| part.last).max(),
        hit_time,
        value_at_hit_usd: hit_time.filter(|_| is_priced).map(up_to),
        ..Block::default()
    }
}

impl Block {
    /// Whether it held far more than a limit of `usd` allows. Hits scatter, so one needs more.
    pub(crate) fn outgrows(&self, usd: f64) -> bool {
        let (held, times) = match self.hit_time {
            Some(_) => (self.value_at_hit_usd, 2.0),
            None => (self.value_usd, OUTGROWN),
        };
        !self.exceeds_limit && held > Some(times * usd)
    }

    fn is_well_priced(&self) -> bool {
        let tokens = self.input_tokens
            + self.output_tokens
            + self.cache_read_tokens
            + self.cache_write_tokens;
        !spend::is_too_unpriced(self.unpriced_tokens, tokens)
    }
}

/// The newest hits from `since` to `until` that no later block outgrew, as (time, value tracked up to
/// it). One with nothing tracked says that the usage was elsewhere, not that the limit is zero.
pub(crate) fn samples<'a>(
    blocks: impl IntoIterator<Item = &'a Block>,
    since: Millis,
    until: Millis,
) -> Vec<(Millis, f64)> {
    let (range, mut hits) = (since.max(until - SAMPLE_AGE)..until, Vec::<(Millis, f64)>::new());
    for block in blocks.into_iter().filter(|it| range.contains(&it.hit_time.unwrap_or(it.start))) {
        if last(SAMPLES, &hits).iter().all(|(_, usd)| block.outgrows(*usd)) {
            hits.clear();
        }
        let usd = block.value_at_hit_usd.filter(|usd| *usd > LEAST_USD && !block.exceeds_limit);
        hits.extend(block.hit_time.zip(usd));
    }
    last(SAMPLES, &hits).to_vec()
}

/// The last of `plan_changes`, which are in order, up to `time`.
pub(crate) fn plan_since(plan_changes: &[Millis], time: Millis) -> Millis {
    plan_changes.iter().copied().rfind(|change| *change <= time).unwrap_or(0)
}

/// From the block at `first` on. A hit is early if it came with under 60% of a conservative ceiling
/// tracked: the 10th percentile of the hits before it on the same plan, of which there must be two.
pub(crate) fn mark_early_hits(blocks: &mut [Block], first: usize, plan_changes: &[Millis]) {
    for index in first..blocks.len() {
        let block = &blocks[index];
        let Some((time, usd)) = block.hit_time.zip(block.value_at_hit_usd) else { continue };
        let earlier = samples(
            blocks[..index].iter().filter(|it| it.is_well_priced()),
            plan_since(plan_changes, time),
            time,
        );
        let ceiling = quantile(0.1, earlier.iter().map(|(_, usd)| *usd));
        let can_tell = earlier.len() >= 2 && block.is_well_priced();
        blocks[index].ceiling_usd = ceiling.filter(|ceiling| can_tell && usd < 0.6 * ceiling);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MINUTE;
    use crate::spend::call;

    fn edges(blocks: &[Block]) -> Vec<(i64, i64, bool)> {
        blocks.iter().map(|it| (it.start / MINUTE, it.end / MINUTE, it.anchored)).collect()
    }

    #[test]
    fn an_estimated_block_gives_way_to_anchored_ones() {
        let spend = [70, 880, 1200].map(|minute| call(minute * MINUTE, 1.0));
        let anchors = anchors(&[629, 630, 870].map(|minute| minute * MINUTE));
        let expected = [
            (60, 330, false),
            (330, 630, true),
            (630, 870, true),
            (870, 1140, false),
            (1200, 1500, false),
        ];
        assert_eq!(edges(&fold(0, &anchors, &[], &spend)), expected);
    }

    #[test]
    fn a_block_is_valued_up_to_its_first_hit_and_unknown_is_not_zero() {
        let unpriced = Spend { value_usd: None, unpriced_calls: 1, ..call(DAY, 0.0) };
        let spend = [call(10, 1.0), call(20, 2.0), call(30, 4.0), unpriced];
        let blocks = fold(0, &[], &[5, 20, 40, DAY + 1], &spend);
        let found = blocks.iter().map(|it| (it.hit_time, it.value_at_hit_usd, it.value_usd));
        assert_eq!(
            Vec::from_iter(found),
            [(Some(20), Some(3.0), Some(7.0)), (Some(DAY + 1), None, None)]
        );
    }

    #[test]
    fn a_hit_is_early_only_against_two_recent_ones() {
        let ceilings = |hits: &[(i64, f64)]| {
            let spend = Vec::from_iter(hits.iter().map(|(day, usd)| call(day * DAY, *usd)));
            let mut blocks = fold(0, &[], &Vec::from_iter(spend.iter().map(|it| it.first)), &spend);
            mark_early_hits(&mut blocks, 0, &[]);
            Vec::from_iter(blocks.iter().map(|block| block.ceiling_usd))
        };
        assert_eq!(ceilings(&[(0, 80.0), (1, 90.0), (2, 48.0)]), [None, None, Some(81.0)]);
        assert_eq!(ceilings(&[(0, 80.0), (1, 90.0), (2, 49.0)]), [None; 3]);
        assert_eq!(ceilings(&[(0, 80.0), (2, 90.0), (91, 1.0)]), [None; 3]);
    }
}
