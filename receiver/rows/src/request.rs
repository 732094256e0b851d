//! A row of `request_facts`: one source's report of one call.

use std::borrow::Cow;

use jiff::Timestamp;

use super::{Amounts, Attribution, Key, Precedence, RowOrigin, Source, columns};

const WITHDRAWN: u8 = 4;

#[derive(Debug, Clone, Copy, Default)]
pub struct Counts {
    pub input: u32,
    pub output: u32,
    pub cache_read: u32,
    pub cache_write_5m: u32,
    pub cache_write_1h: u32,
}

/// What changes a call's price besides its model, date and counts.
#[derive(Debug, Clone, Copy, Default)]
pub struct Pricing {
    pub fast: bool,
    pub us_only: bool,
    pub batch: bool,
    /// A cloud's regional endpoint served it, which the model's id does not show.
    pub regional: bool,
}

impl Pricing {
    fn bits(self) -> u8 {
        u8::from(self.fast)
            | u8::from(self.us_only) << 1
            | u8::from(self.batch) << 2
            | u8::from(self.regional) << 3
    }
}

/// In milliseconds, each reckoned to the request's end.
#[derive(Debug, Default)]
pub struct Timing {
    pub to_end: Option<i32>,
    pub from_start: Option<i32>,
    pub from_prompt: Option<i32>,
}

/// The default loses every merge.
#[derive(Debug, Default)]
pub struct TranscriptSide<'a> {
    /// Orders the lines of one request: the highest wins whole.
    pub line_rank: u32,
    /// Under a fingerprint, a hash of the message id.
    pub call: Option<u64>,
    pub session_id: &'a str,
    pub project: Cow<'a, str>,
    pub branch: Cow<'a, str>,
    pub model: &'a str,
    pub counts: Counts,
    pub pricing: Pricing,
    pub timing: Timing,
    pub thinking_tokens: u32,
    pub web_searches: u16,
    pub web_fetches: u16,
    pub stop_reason: &'a str,
    pub region: &'a str,
    pub service_tier: &'a str,
    pub iteration_kind: &'a str,
    /// 2 for the main thread, 1 for a subagent, 0 for a copy.
    pub agent_rank: u8,
    pub agent_id: &'a str,
    pub agent_type: Cow<'a, str>,
    pub entry_point: &'a str,
    pub skill: Cow<'a, str>,
    pub plugin: Cow<'a, str>,
    pub mcp_server: Cow<'a, str>,
    /// Empty for Claude Code.
    pub sender: &'a str,
    pub provider: &'a str,
}

/// The default loses every merge.
#[derive(Debug, Default)]
pub struct TelemetrySide<'a> {
    /// Under a fingerprint, a hash that tells this event from others.
    pub call: Option<u64>,
    pub session_id: &'a str,
    pub model: &'a str,
    pub counts: Counts,
    /// In order of name, as the engine keeps a map that it has merged.
    pub token_details: Vec<(&'static str, u32)>,
    pub pricing: Pricing,
    pub attribution: Attribution,
    pub agent_id: &'a str,
    pub agent_type: Cow<'a, str>,
    pub skill: Cow<'a, str>,
    pub plugin: Cow<'a, str>,
    pub mcp_server: Cow<'a, str>,
    pub query_source: &'a str,
    pub status: &'a str,
    pub cache_miss_cause: &'a str,
    pub duration_ms: Option<i32>,
    pub ttft_ms: Option<i32>,
    pub cost_nanos: Option<i64>,
    pub account: &'a str,
}

impl TelemetrySide<'_> {
    /// The one of the `token_details` that counts no tokens. The resolve step takes it out.
    pub const WEB_SEARCHES: &'static str = "web_searches";
}

#[derive(Debug)]
pub struct RequestRow<'a> {
    pub(super) owner: RowOrigin<'a>,
    pub(super) day: u16,
    pub(super) request_id: &'a str,
    pub(super) time: Timestamp,
    pub(super) sources: u8,
    transcript: TranscriptSide<'a>,
    telemetry: TelemetrySide<'a>,
    /// Hashes of the span that is this report, and of the span around it.
    pub span: Option<u64>,
    pub within: Option<u64>,
    pub iteration: u8,
    pub effort: &'a str,
    pub client_version: &'a str,
}

impl<'a> RequestRow<'a> {
    fn new(owner: RowOrigin<'a>, request_id: &'a str, time: Timestamp, sources: u8) -> Self {
        let (transcript, telemetry) = Default::default();
        Self {
            owner,
            day: day_of(request_id).unwrap_or(0),
            request_id,
            time,
            sources,
            transcript,
            telemetry,
            span: None,
            within: None,
            iteration: 0,
            effort: "",
            client_version: "",
        }
    }

    pub fn from_transcript(
        owner: RowOrigin<'a>,
        id: &'a str,
        time: Timestamp,
        side: TranscriptSide<'a>,
    ) -> Self {
        Self { transcript: side, ..Self::new(owner, id, time, Source::Transcript as u8) }
    }

    pub fn from_telemetry(
        owner: RowOrigin<'a>,
        id: &'a str,
        time: Timestamp,
        side: TelemetrySide<'a>,
    ) -> Self {
        Self { telemetry: side, ..Self::new(owner, id, time, Source::Telemetry as u8) }
    }

    /// Hides the transcripts' report under `id`, or under a fingerprint their report of `call`.
    pub fn withdrawal(
        owner: RowOrigin<'a>,
        id: &'a str,
        time: Timestamp,
        call: Option<u64>,
    ) -> Self {
        let transcript = TranscriptSide { call, ..TranscriptSide::default() };
        Self { transcript, ..Self::new(RowOrigin { machine: "", ..owner }, id, time, WITHDRAWN) }
    }

    fn add_amounts(&self, amounts: &mut Amounts) {
        let (line, event) = (&self.transcript, &self.telemetry);
        if self.sources == Source::Transcript as u8 {
            amounts.add_call(line.model, line.pricing.fast, line.counts, line.web_searches);
        } else {
            let searches =
                event.token_details.iter().find(|it| it.0 == TelemetrySide::WEB_SEARCHES);
            let searches = searches.map_or(0, |it| it.1.try_into().unwrap_or(u16::MAX));
            amounts.add_call(event.model, event.pricing.fast, event.counts, searches);
        }
    }

    fn origin(&self) -> Precedence {
        if self.sources == Source::Transcript as u8 {
            self.owner.precedence()
        } else {
            Precedence::NONE
        }
    }

    fn transcript_counts(&self) -> (u32, u32, u32, u32, u32, u32, u16, u8) {
        let TranscriptSide { line_rank, counts, web_searches, pricing, .. } = self.transcript;
        let Counts { input, output, cache_read, cache_write_5m, cache_write_1h } = counts;
        (
            line_rank,
            input,
            output,
            cache_read,
            cache_write_5m,
            cache_write_1h,
            web_searches,
            pricing.bits(),
        )
    }

    fn transcript_detail(&self) -> (u32, u32, u16, &str, &str, &str, &str) {
        let side = &self.transcript;
        (
            side.line_rank,
            side.thinking_tokens,
            side.web_fetches,
            side.stop_reason,
            side.region,
            side.service_tier,
            side.iteration_kind,
        )
    }

    fn transcript_call(&self) -> Option<(u64, u32)> {
        let output =
            if self.sources == WITHDRAWN { u32::MAX } else { self.transcript.counts.output };
        Some((self.transcript.call?, output))
    }

    fn call_end(&self) -> Option<(u64, i64)> {
        let call = self.transcript.call.or(self.telemetry.call)?;
        let end =
            self.time.as_millisecond() + i64::from(self.transcript.timing.to_end.unwrap_or(0));
        (self.sources != WITHDRAWN).then_some((call, end))
    }

    fn telemetry_counts(&self) -> (u32, u32, u32, u32, u32, u8) {
        let Counts { input, output, cache_read, cache_write_5m, cache_write_1h } =
            self.telemetry.counts;
        (output, cache_read, cache_write_1h, cache_write_5m, input, self.telemetry.pricing.bits())
    }

    fn telemetry_call(&self) -> Option<(u32, u64, i32, i64)> {
        let side = &self.telemetry;
        Some((
            side.counts.output,
            side.call?,
            side.duration_ms.unwrap_or(-1),
            side.cost_nanos.unwrap_or(-1),
        ))
    }
}

columns!(RequestRow in Requests, |row| {
    day: row.day,
    request_id: row.request_id,
    workspace: row.owner.workspace,
    iteration: row.iteration,
    ts: row.time,
    sources: row.sources,
    host: row.owner.host(),
    t_origin: (row.origin(), row.transcript.session_id, &row.transcript.project, &row.transcript.branch),
    t_counts: row.transcript_counts(),
    t_detail: row.transcript_detail(),
    t_agent: (row.transcript.agent_rank, row.transcript.agent_id, &row.transcript.agent_type),
    t_model: row.transcript.model,
    t_entry_point: row.transcript.entry_point,
    t_skill: row.transcript.skill,
    t_plugin: row.transcript.plugin,
    t_mcp_server: row.transcript.mcp_server,
    t_to_end_ms: row.transcript.timing.to_end.unwrap_or(-1),
    t_from_start_ms: row.transcript.timing.from_start.unwrap_or(-1),
    t_from_prompt_ms: row.transcript.timing.from_prompt.unwrap_or(-1),
    t_calls: row.transcript_call().as_slice(),
    o_counts: row.telemetry_counts(),
    o_token_details: row.telemetry.token_details.as_slice(),
    o_attribution: row.telemetry.attribution,
    o_session: row.telemetry.session_id,
    o_model: row.telemetry.model,
    o_agent_id: row.telemetry.agent_id,
    o_agent_type: row.telemetry.agent_type,
    o_skill: row.telemetry.skill,
    o_plugin: row.telemetry.plugin,
    o_mcp_server: row.telemetry.mcp_server,
    o_query_source: row.telemetry.query_source,
    o_status: row.telemetry.status,
    o_cache_miss_cause: row.telemetry.cache_miss_cause,
    o_duration_ms: row.telemetry.duration_ms.unwrap_or(-1),
    o_ttft_ms: row.telemetry.ttft_ms.unwrap_or(-1),
    o_cost_nanos: row.telemetry.cost_nanos.unwrap_or(-1),
    o_calls: row.telemetry_call().as_slice(),
    call_ends: row.call_end().as_slice(),
    o_spans: row.span.as_slice(),
    o_within: row.within.as_slice(),
    effort: row.effort,
    client_version: row.client_version,
    o_account: row.telemetry.account,
    t_sender: row.transcript.sender,
    t_provider: row.transcript.provider,
} key: Key::request(row.request_id), partition: usize::from(row.day / 32), amounts: RequestRow::add_amounts);

/// The day, counted from 1970, inside a request id of Anthropic's, which is a UUIDv7 in base 58.
/// That form is undocumented, so only speed depends on it. Stored rows are keyed by the result,
/// so it must never change for any id.
fn day_of(request_id: &str) -> Option<u16> {
    const YEARS_2024_TO_2050: std::ops::Range<u128> = 19_723..29_585;
    let mut bytes = [0; 16];
    let length = bs58::decode(request_id.strip_prefix("req_011")?).onto(&mut bytes).ok()?;
    let uuid = u128::from_be_bytes(bytes);
    let is_version_7 = length == 16 && (uuid >> 76) & 0xf == 7 && (uuid >> 62) & 0b11 == 0b10;
    let day = (uuid >> 80) / 86_400_000;
    (is_version_7 && YEARS_2024_TO_2050.contains(&day)).then_some(day as u16)
}

#[cfg(test)]
mod tests {
    use super::day_of;

    #[test]
    fn only_a_time_ordered_id_has_a_day() {
        let milliseconds: u128 = 20_685 * 86_400_000 + 5;
        let uuid = milliseconds << 80 | 7 << 76 | 0b10 << 62 | 0x1234_5678;
        let id = format!("req_011{}", bs58::encode(uuid.to_be_bytes()).into_string());
        assert!(id.starts_with("req_011Ce"), "{id}");
        assert_eq!(day_of(&id), Some(20_685));
        for other in ["", "req_011", "req_011Cccdef025c6d05110fc10", "~0123", &format!("{id}zz")] {
            assert_eq!(day_of(other), None);
        }
    }
}
