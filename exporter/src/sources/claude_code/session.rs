//! Records about a session as a whole.

use tokenledger_proto::records::{Compaction, CostSummary, SessionTitle, Turn};
use xxhash_rust::xxh3::xxh3_64;

use super::line::Line;
use super::parser::{Origin, Parser};
use crate::sources::clean;

impl Parser<'_> {
    pub(super) fn compaction(&mut self, line: &Line<'_>, origin: Origin) {
        let details = line.get("compactMetadata");
        self.found.records.add(&Compaction {
            time: origin.time,
            line_id: origin.line_id(line),
            session_id: origin.session_id,
            is_copy: origin.is_copy,
            agent_id: clean::id(&line.agent_id.text()),
            trigger: clean::keyword(&details.get("trigger").text()).into(),
            tokens_before: details.get("preTokens").count(),
            tokens_after: details.get("postTokens").count(),
            duration_ms: details.get("durationMs").count(),
        });
    }

    pub(super) fn turn(&mut self, line: &Line<'_>, origin: Origin) {
        let Some(duration_ms) = line.duration_ms.count() else { return };
        self.found.records.add(&Turn {
            time: origin.time,
            line_id: origin.line_id(line),
            session_id: origin.session_id,
            is_copy: origin.is_copy,
            duration_ms,
        });
    }

    pub(super) fn cost_summary(&mut self, line: &Line<'_>, origin: Origin) {
        let Some(cost_usd) = line.get("totalCostUSD").number() else { return };
        let models = line.get("modelUsage").fields();
        let total = |name: &str| {
            let counts = models.iter().filter_map(|(_, usage)| usage.get(name).count());
            counts.reduce(u64::saturating_add)
        };
        self.found.records.add(&CostSummary {
            time: origin.time,
            session_id: origin.session_id,
            cost_usd,
            has_unknown_model: line.get("hasUnknownModelCost").is_true(),
            input_tokens: total("inputTokens"),
            output_tokens: total("outputTokens"),
            cache_read_tokens: total("cacheReadInputTokens"),
            cache_write_tokens: total("cacheCreationInputTokens"),
            api_duration_ms: line.get("totalAPIDuration").count(),
            lines_added: line.get("totalLinesAdded").count(),
            lines_removed: line.get("totalLinesRemoved").count(),
        });
    }

    pub(super) fn title(&mut self, line: &Line<'_>, origin: Origin, is_custom: bool) {
        if !self.options.titles || self.options.names.is_strict() {
            return;
        }
        let title =
            clean::name(&line.get(if is_custom { "customTitle" } else { "aiTitle" }).text());
        // The client writes the same title again after every turn.
        let digest = xxh3_64(title.as_bytes());
        let last = std::mem::replace(&mut self.state.titles[usize::from(is_custom)], digest);
        if last != digest && !title.is_empty() {
            let Origin { time, session_id, .. } = origin;
            self.found.records.add(&SessionTitle {
                time,
                session_id,
                title: title.into(),
                is_custom,
            });
        }
    }
}
