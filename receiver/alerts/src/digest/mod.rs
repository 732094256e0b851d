//! The weekly digest: a message of aggregates for each workspace.

mod summary;
mod week;

use anyhow::{Context, Result, ensure};
use jiff::civil::Weekday;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use serde_json::Value;
use tokenledger_query::{Filter, Views};

use self::summary::Writer;
pub use self::week::Week;
use super::settings::DigestSettings;
use super::{Audience, Finding, Pass};

/// Its rule and its kind in the log.
pub(super) const NAME: &str = "digest";
/// A receiver that was off at the hour still sends it for this long.
const LATEST: SignedDuration = SignedDuration::from_hours(3 * 24);
const DAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

pub struct Digest {
    pub is_scheduled: bool,
    pub audience: Audience,
    day: Weekday,
    hour: i8,
    writer: Writer,
}

impl Digest {
    pub(super) fn new(settings: &DigestSettings) -> Result<Self> {
        let typed = settings.day.trim().to_lowercase();
        let mut days = DAYS.iter().zip(Weekday::Monday.cycle_forward());
        let day = days.find(|(name, _)| typed.len() >= 3 && name.starts_with(&typed));
        ensure!(settings.hour < 24, "`hour` must be from 0 to 23");
        Ok(Self {
            is_scheduled: settings.enabled,
            audience: Audience {
                workspaces: settings.workspaces.0.clone(),
                channels: settings.channels.0.clone(),
            },
            day: day.context("`day` must be a day of the week, such as monday")?.1,
            hour: settings.hour.cast_signed(),
            writer: Writer::new(settings)?,
        })
    }

    /// When it is sent, in a few words.
    pub fn describe(&self) -> String {
        format!("each {:?} at {:02}:00", self.day, self.hour)
    }

    /// The seven whole days before the one that `moment` is in.
    pub async fn week(
        &self,
        pass: &Pass<'_, impl Views>,
        workspace: &str,
        moment: Timestamp,
    ) -> Result<Week> {
        let mut reader = pass.reader.only(Filter::Workspace, [workspace]);
        (reader.scope.now, reader.scope.timezone) = (moment, pass.zone_name(workspace).into());
        Week::read(&reader, workspace).await
    }

    pub fn has_api_key(&self) -> bool {
        self.writer.has_key
    }

    /// All that is sent to the API for a summary.
    pub fn payload(&self, week: &Week) -> Value {
        self.writer.payload(week)
    }

    /// `None` without an API key.
    pub async fn summary(&self, week: &Week) -> Result<Option<String>> {
        if self.writer.has_key { self.writer.write(week).await.map(Some) } else { Ok(None) }
    }

    /// A blank finding for each workspace whose hour has come.
    pub(super) fn due(&self, pass: &Pass<impl Views>) -> Result<Vec<Finding>> {
        let mut due = Vec::new();
        for workspace in pass.workspaces().filter(|workspace| self.audience.covers(workspace)) {
            if let Some(since) = self.due_since(pass.now, &pass.zone(workspace))? {
                due.push(Finding { workspace: workspace.into(), since, ..Finding::default() });
            }
        }
        Ok(due)
    }

    fn due_since(&self, now: Timestamp, zone: &TimeZone) -> Result<Option<Timestamp>> {
        let today = zone.to_datetime(now).date();
        let day = today - today.weekday().since(self.day).days();
        let hour = zone.to_timestamp(day.at(self.hour, 0, 0, 0))?;
        Ok((hour..hour + LATEST).contains(&now).then_some(hour))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_due_from_the_local_hour_for_three_days() {
        let digest = Digest::new(&DigestSettings::default()).unwrap();
        let due = |now: &str| {
            let zone = TimeZone::get("Asia/Tokyo").unwrap();
            digest.due_since(now.parse().unwrap(), &zone).unwrap().map(|hour| hour.to_string())
        };
        let monday = Some("2026-03-23T00:00:00Z".to_owned());
        assert_eq!(due("2026-03-23T08:59:59+09:00"), None);
        assert_eq!(due("2026-03-23T09:00:00+09:00"), monday);
        assert_eq!(due("2026-03-26T08:59:00+09:00"), monday);
        assert_eq!(due("2026-03-26T09:00:00+09:00"), None);
    }
}
