//! `tokenledger limit`

use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use tokenledger_exporter::{Batch, Outbox, Sender, claude_dirs, env_var, signed_in_account};
use tokenledger_proto::Record;
use tokenledger_proto::records::LimitHit;
use tokenledger_proto::wording::limit_name;

use crate::config::Context;
use crate::dates::{self, SLACK};
use crate::runtime;
use crate::serving::Serving;
use crate::zone::Zone;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Record a limit hit that Claude Code did not see, such as one in chat
    Mark(Mark),
}

#[derive(clap::Args)]
struct Mark {
    /// Which limit
    #[arg(long, default_value = "five-hour", ignore_case = true)]
    kind: Kind,
    /// When it was hit: 14:20, 2pm, "20m ago" or "2026-08-12 14:20" [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// When it resets, as Claude said: 15:00, 3pm, "Mon 9am", "in 2h" or "2026-08-12 15:00"
    #[arg(long, value_name = "TIME")]
    resets: Option<String>,
    /// The zone of those times [default: this machine's]
    #[arg(long, short = 'z', value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    FiveHour,
    Weekly,
    WeeklyOpus,
    WeeklySonnet,
    WeeklyFable,
}

impl Kind {
    /// Its name in the ledger, and its window's length in hours.
    fn facts(self) -> (&'static str, i64) {
        match self {
            Self::FiveHour => ("five_hour", 5),
            Self::Weekly => ("seven_day", 168),
            Self::WeeklyOpus => ("seven_day_opus", 168),
            Self::WeeklySonnet => ("seven_day_sonnet", 168),
            Self::WeeklyFable => ("seven_day_fable", 168),
        }
    }
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let Action::Mark(mark) = self.action;
        let context = Context::load()?;
        let zone = mark.timezone.as_deref().or(context.settings.timezone.as_deref());
        let zone = Zone::named_or_local(zone)?;
        let hit =
            LimitHit { account: account(&context), ..mark.hit(Timestamp::now(), zone.rules())? };

        let (machine, mut batch) = (context.client().machine_name()?, Batch::default());
        batch.add(&hit);
        let outbox = Outbox::new(&context.home.exporter());
        let send =
            async |destination| Ok(Sender::new(destination)?.try_now(&machine, &batch).await);
        let is_stored = runtime::block_on(Serving::while_sending(&context, send));
        let is_stored =
            is_stored.inspect_err(|error| eprintln!("tokenledger: {error:#}")).unwrap_or(false);
        outbox.push_after_sending(&machine, &batch, is_stored).context("cannot queue the hit")?;
        let resets =
            hit.resets_at.map(|time| format!("; it resets at {}", minute(time, zone.rules())));
        println!(
            "Marked the {} limit as hit at {}{} ({}).",
            limit_name(&hit.kind),
            minute(hit.time, zone.rules()),
            resets.unwrap_or_default(),
            zone.label(),
        );
        if !is_stored {
            eprintln!(
                "No receiver took it, so it waits for the next `tokenledger up` or `export`."
            );
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The one that Claude Code would use if it were started here.
fn account(context: &Context) -> String {
    let chosen = if env_var("CLAUDE_CONFIG_DIR").is_some() {
        &[]
    } else {
        &context.settings.claude_dirs[..]
    };
    claude_dirs(chosen)
        .iter()
        .map(|dir| signed_in_account(dir))
        .find(|id| !id.is_empty())
        .unwrap_or_default()
}

impl Mark {
    fn hit(&self, now: Timestamp, zone: &TimeZone) -> Result<LimitHit> {
        let (kind, hours) = self.kind.facts();
        let name = limit_name(kind);
        let at = |text: &str| {
            dates::last(text, now, zone).with_context(|| {
                format!("write --at {text:?} like 14:20, 2pm, \"20m ago\" or \"2026-08-12 14:20\"")
            })
        };
        let time = self.at.as_deref().map_or(Ok(now), at)?;
        ensure!(time <= now + SLACK, "--at {} is in the future", minute(time, zone));
        ensure!(time > Timestamp::UNIX_EPOCH, "--at {} is too long ago", minute(time, zone));
        let resets = |text| {
            let reset = dates::next(text, time, now, zone);
            let reset = reset.with_context(|| {
                format!("write --resets {text:?} like 15:00, 3pm, \"Mon 9am\" or \"in 2h\"")
            })?;
            ensure!(
                (time - SLACK..=time + SignedDuration::from_hours(hours) + SLACK).contains(&reset),
                "the {name} limit hit at {} resets within the next {hours} hours, not at {}",
                minute(time, zone),
                minute(reset, zone),
            );
            Ok(reset)
        };
        let resets_at = self.resets.as_deref().map(resets).transpose()?;
        Ok(LimitHit { kind: kind.into(), resets_at, manual: true, ..LimitHit::at(time) })
    }
}

fn minute(time: Timestamp, zone: &TimeZone) -> String {
    zone.to_datetime(time).strftime("%F %R").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// At 14:30 on a Wednesday, two hours east of UTC.
    fn mark(kind: Kind, at: &str, resets: Option<&str>) -> Result<String> {
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let mark =
            Mark { kind, at: Some(at.into()), resets: resets.map(Into::into), timezone: None };
        let hit = mark.hit("2026-08-12T12:30:00Z".parse()?, &zone)?;
        let times = [Some(hit.time), hit.resets_at].into_iter().flatten();
        Ok(times.map(|time| minute(time, &zone)[8..].to_owned()).collect::<Vec<_>>().join(" to "))
    }

    #[test]
    fn times_are_read_as_people_write_them() {
        for at in ["14:20", " 2:20 PM", "10m ago", "2026-08-12 14:20", "2026-08-12T12:20Z"] {
            for resets in ["15:00", "3pm", "1pm (UTC)", "in 30 minutes", "30m", "Aug 12, 3pm"] {
                let times = mark(Kind::FiveHour, at, Some(resets)).unwrap();
                assert_eq!(times, "12 14:20 to 12 15:00", "{at}, {resets}");
            }
        }
        assert_eq!(mark(Kind::FiveHour, "23:00", Some("1am")).unwrap(), "11 23:00 to 12 01:00");
        assert_eq!(mark(Kind::FiveHour, "14:30", None).unwrap(), "12 14:30");
        assert_eq!(mark(Kind::Weekly, "now", Some("Mon 9am")).unwrap(), "12 14:30 to 17 09:00");
    }

    #[test]
    fn times_that_cannot_be_are_refused() {
        let refusal = |at, resets| mark(Kind::FiveHour, at, resets).unwrap_err().to_string();
        assert!(refusal("soon", None).starts_with("write --at \"soon\" like"));
        assert!(refusal("2026-08-12", None).starts_with("write --at"));
        assert!(refusal("14:20 yesterday", None).starts_with("write --at"));
        assert!(refusal("Mon 9am", None).starts_with("write --at"));
        assert!(refusal("2026-08-13 09:00", None).ends_with("is in the future"));
        assert!(refusal("14:20", Some("3am")).contains("within the next 5 hours"));
    }
}
