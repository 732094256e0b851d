//! Errors and limit notices. Their text is read to classify them and goes no further.

use jiff::tz::TimeZone;
use tokenledger_proto::records::{ApiError, LimitHit};

use super::limits;
use super::line::Line;
use super::parser::{Origin, Parser};
use crate::sources::{clean, status};

/// Notices are one sentence. This bounds the work on one that quotes something long.
const MAX_NOTICE: usize = 1000;

impl Parser<'_> {
    /// An `assistant` record that the client wrote itself.
    pub(super) fn synthetic(&mut self, line: &Line<'_>, origin: &Origin) {
        let content = line.message.content;
        let blocks = content.items();
        let text = blocks.iter().map(|block| block.get("text").text()).find(|t| !t.is_empty());
        let text = text.unwrap_or_else(|| content.text());
        let text = &text[..text.floor_char_boundary(MAX_NOTICE)];

        let hit = limit_hit(line, origin, text);
        if line.get("isApiErrorMessage").is_true() {
            let status = line.get("apiErrorStatus").count();
            let labels =
                format!("{} {}", line.get("apiErrorType").text(), line.get("error").text());
            let category = if hit.is_some() {
                "rate_limit"
            } else if line.get("apiErrorParams").get("context_full").is_set() {
                "prompt_too_long"
            } else {
                category(status, &labels, text)
            };
            self.found.records.add(&ApiError {
                request_id: clean::id(&line.request_id.text()),
                category: category.to_owned(),
                status,
                ..api_error(line, origin)
            });
        }
        if let Some(hit) = hit {
            // It has its session's account, which a copy in another account's folder cannot change.
            self.found.records.add(&hit);
            self.whose.announce_again();
        }
    }

    /// A `system` record of an attempt that failed and was tried again.
    pub(super) fn retried_error(&mut self, line: &Line<'_>, origin: &Origin) {
        let error = line.get("error");
        let status = error.get("status").count();
        let message = error.get("message").text();
        let message = &message[..message.floor_char_boundary(MAX_NOTICE)];
        let lost_connection = ["connection", "noResponse", "cause"]
            .iter()
            .any(|name| !matches!(error.get(name).bytes(), b"" | b"null" | b"false"));
        let category = match category(status, message, message) {
            "other" if lost_connection || error.get("isNetworkDown").is_true() => "connection",
            category => category,
        };
        let request_id = [error.get("requestId"), error.get("requestID")];
        let request_id = request_id.into_iter().find(|id| id.is_set()).unwrap_or_default();
        self.found.records.add(&ApiError {
            request_id: clean::id(&request_id.text()),
            category: category.to_owned(),
            status,
            retried: true,
            ..api_error(line, origin)
        });
    }
}

fn api_error(line: &Line<'_>, origin: &Origin) -> ApiError {
    let model = line.requested_model.text();
    ApiError {
        time: origin.time,
        line_id: origin.line_id(line),
        session_id: origin.session_id.clone(),
        is_copy: origin.is_copy,
        model: if model.is_empty() { String::new() } else { clean::model(&model).into() },
        ..ApiError::default()
    }
}

fn limit_hit(line: &Line<'_>, origin: &Origin, text: &str) -> Option<LimitHit> {
    let quota = line.get("quotaLimits");
    let is_rejected = quota.get("status").text() == "rejected";
    let worded = limits::kind(text);
    if !is_rejected && worded.is_none() && line.get("apiError").text() != "usage_limit_reached" {
        return None;
    }
    // A quota that was not exceeded describes some other window than the notice does.
    // Nor does one of credits, where the notice goes on to name the plan's window.
    let names_window =
        quota.get("rateLimitType").text() == "overage" && worded.is_some_and(limits::is_window);
    let quota = if is_rejected && !names_window { quota } else { Default::default() };
    let kind = match quota.get("rateLimitType").text() {
        kind if kind.is_empty() => worded.unwrap_or("unknown").to_owned(),
        kind if kind == "seven_day_overage_included" => "seven_day_fable".into(),
        kind => clean::keyword(&kind).into(),
    };
    let resets_at = quota.get("resetsAt").time();
    Some(LimitHit {
        time: origin.time,
        session_id: origin.session_id.clone(),
        kind,
        resets_at: resets_at.or_else(|| limits::reset_time(text, origin.time, &TimeZone::system())),
        ..LimitHit::default()
    })
}

/// `labels` holds the API's and the client's names for the error; old clients give only `text`.
fn category(status: Option<u64>, labels: &str, text: &str) -> &'static str {
    let text = text.to_lowercase();
    let status = status.or_else(|| text.strip_prefix("api error: ")?.get(..3)?.parse().ok());
    let labelled = |label: &str| labels.contains(label);
    match status.and_then(status::category) {
        _ if text.contains("prompt is too long") => "prompt_too_long",
        _ if labelled("billing") || text.contains("credit balance") => "billing",
        _ if labelled("overloaded") => "overloaded",
        Some(category) => category,
        _ if labelled("rate_limit") => "rate_limit",
        _ if labelled("authentication") => "authentication_failed",
        _ if labelled("invalid_request") => "invalid_request",
        _ if ["connect", "timed out"].iter().any(|word| text.contains(word)) => "connection",
        _ if labelled("server_error") || labelled("api_error") => "server_error",
        _ => "other",
    }
}
