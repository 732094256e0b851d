//! Where Codex's meter differs from Claude's: its resets are less steady, a plan may lack the
//! five-hour limit, and some models have a meter of their own.

use std::collections::BTreeMap;

use crate::forecast::{self, Forecast};
use crate::hits::Notice;
use crate::meter::{self, Kind, Seen, Sighting, Window, is_same_reset};
use crate::open::Open;
use crate::used_up::Mark;
use crate::{CLOCK_SLACK, HOUR, Millis};

/// The sightings of the limits that some models have to themselves, by the window's name.
pub type ModelMeters = BTreeMap<String, Vec<Sighting>>;

/// Gives the notices of one window one reset, since each session is told its own.
pub fn align_resets(notices: &mut [Notice]) {
    notices.sort();
    let is_alike = |a: &Notice, b: &Notice| {
        a.kind == b.kind && a.resets_at.zip(b.resets_at).is_some_and(|(a, b)| is_same_reset(a, b))
    };
    for alike in notices.chunk_by_mut(is_alike) {
        let latest = alike[alike.len() - 1].resets_at;
        alike.iter_mut().for_each(|notice| notice.resets_at = latest);
    }
}

/// Likewise for those of `marks` that are Codex's.
pub(crate) fn align_marks(marks: &mut [Mark]) {
    marks.sort_by_cached_key(|it| (it.account.clone(), it.kind.clone(), it.resets_at));
    let is_alike = |a: &Mark, b: &Mark| {
        a.is_codex
            && (&a.account, &a.kind) == (&b.account, &b.kind)
            && is_same_reset(a.resets_at, b.resets_at)
    };
    for alike in marks.chunk_by_mut(is_alike) {
        let latest = alike[alike.len() - 1].resets_at;
        alike.iter_mut().for_each(|mark| mark.resets_at = latest);
    }
}

/// `seen` up to the window of `kind` that was read last. A reset can move either way, and Codex
/// repeats no old reading, so a window that ends after that one is no more.
pub(crate) fn standing(seen: &[Seen], kind: Kind, now: Millis) -> &[Seen] {
    let read = |window: &Seen| {
        window.sightings.iter().filter(|it| it.first < now + CLOCK_SLACK).map(|it| it.last).max()
    };
    let of_kind = seen.iter().enumerate().filter(|(_, it)| it.kind == kind);
    of_kind.max_by_key(|(_, it)| read(it)).map_or(seen, |(place, _)| &seen[..=place])
}

/// Each reading has all of the plan's windows, so one that is no longer read is not the plan's.
pub(crate) fn has_only_a_week(windows: &[Window]) -> bool {
    let [short, long] = Kind::ALL
        .map(|kind| windows.iter().filter(|it| it.kind == kind).map(|it| it.last_seen).max());
    long.is_some_and(|long| short.is_none_or(|short| short + HOUR < long))
}

/// Of those that are open. Nothing says which calls count towards them, so they have no dollars.
pub(crate) fn of_models(meters: &ModelMeters, now: Millis) -> Vec<Forecast> {
    let forecast = |(name, sightings): (&String, &Vec<Sighting>)| {
        let (kind, seen) = (sightings.first()?.kind, meter::windows(sightings));
        let open = Open::find(kind, now, standing(&seen, kind, now), &[], &[])?;
        open.course.standing().map(|_| forecast::of_meter_alone(name, kind, now, &open))
    };
    meters.iter().filter_map(forecast).collect()
}
