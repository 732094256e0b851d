//! Asks for the report behind a question, and keeps what an agent needs of it.

use anyhow::{Context as _, Result, anyhow};
use jiff::{Timestamp, Unit};
use serde_json::{Map, Value, json};

use super::compact;
use super::questions::{Arguments, OneSession, Question, filled};
use crate::commands::report;
use crate::config::Context;
use crate::ledger::source::Source;

/// The dearest come first.
const FILES_LISTED: usize = 10;
const NO_LIMIT: &str = "How much is left is not known, which does not mean that there is no limit. \
    The status line of `tokenledger setup` records the official meter. Calls on an API key have no such limit.";

/// One line of JSON.
pub async fn answer(context: &Context, question: Question) -> Result<String> {
    let source = Source::current(context).await?;
    let ask = async |arguments| report_of(context, &source, arguments).await;
    let answer = match question {
        Question::Limits(asked) => limits(&ask(asked.arguments("limits")).await?),
        Question::Active(asked) => active(&ask(asked.arguments("active")).await?),
        Question::Usage(asked) => usage(ask(asked.arguments()?).await?),
        Question::Sessions(asked) => sessions(ask(asked.arguments()?).await?),
        Question::Insights(asked) => ask(asked.arguments("insights")).await?,
        Question::Session(asked) => {
            let arguments = match filled(&asked.id).filter(|id| !id.eq_ignore_ascii_case("latest"))
            {
                Some(id) => OneSession::arguments(id, filled(&asked.workspace)),
                None => {
                    let latest = &ask(asked.latest()).await?["rows"][0];
                    let id = latest["session_id"].as_str().context("the ledger has no session")?;
                    OneSession::arguments(id, latest["workspace"].as_str())
                }
            };
            session(ask(arguments).await?)
        }
    };
    Ok(compact::line(&answer))
}

/// The report's JSON, without what says only what was asked.
async fn report_of(context: &Context, source: &Source, arguments: Arguments) -> Result<Value> {
    let arguments = Vec::from_iter(arguments.0.iter().map(String::as_str));
    let printed = report::ask(context, source, &arguments, None).await.map_err(without_usage)?;
    printed.notices.iter().for_each(|notice| eprintln!("{notice}"));
    let mut fields: Map<String, Value> = serde_json::from_str(&printed.text)?;
    fields.retain(|key, value| match key.as_str() {
        "version" | "report" => false,
        "since" | "until" => !value.is_null(),
        _ => true,
    });
    Ok(fields.into())
}

/// An agent has no use for the command line's `--help`.
fn without_usage(error: anyhow::Error) -> anyhow::Error {
    let Some(refusal) = error.downcast_ref::<clap::Error>() else { return error };
    let text = refusal.to_string();
    anyhow!("{}", text.split("\n\n").next().unwrap_or(&text).trim_start_matches("error: "))
}

/// Those of `keys` that `row` has, and its count of unpriced calls if it has any.
fn pick(row: &Value, keys: &str) -> Value {
    let unpriced = Some("unpriced_calls").filter(|key| row[key] != 0);
    let fields = keys.split(' ').chain(unpriced);
    Map::from_iter(fields.filter_map(|key| Some((key.into(), row.get(key)?.clone())))).into()
}

fn rows(report: &Value) -> impl Iterator<Item = &Value> {
    report["rows"].as_array().into_iter().flatten()
}

fn limits(report: &Value) -> Value {
    let limit = |row: &Value| {
        let mut limit = pick(row, "workspace account sender window used_percent");
        limit["left_percent"] = json!(row["used_percent"].as_f64().map(|it| (100.0 - it).max(0.0)));
        let more = "left_usd tracked_usd resets_at runs_out_at percent_per_hour projected_percent \
                    basis basis_time";
        more.split(' ').for_each(|key| limit[key] = row[key].clone());
        limit
    };
    let zone = tokenledger_query::zone(report["timezone"].as_str().unwrap_or_default());
    let now = Timestamp::now().round(Unit::Second).unwrap_or_default();
    let mut answer = json!({
        "now": now.display_with_offset(zone.to_offset(now)).to_string(),
        "limits": Vec::from_iter(rows(report).map(limit)),
    });
    if rows(report).all(|row| row["used_percent"].is_null() && row["limit_usd"].is_null()) {
        answer["note"] = NO_LIMIT.into();
    }
    answer
}

fn active(report: &Value) -> Value {
    let pace = "today_usd today_unpriced_calls last_hour_usd usd_per_hour active_sessions";
    let thread = |row: &Value| {
        let whose = match row["is_subagent"] == true {
            true => "session_id is_subagent name",
            false => "session_id title project machine",
        };
        pick(row, &format!("{whose} model state context_tokens value_usd usd_per_hour"))
    };
    let threads = Vec::from_iter(rows(report).map(thread));
    json!({"now": report["now"], "pace": pick(&report["pace"], pace), "rows": threads})
}

fn usage(mut report: Value) -> Value {
    let by = Vec::from_iter(report["by"].as_array().into_iter().flatten().flat_map(Value::as_str));
    let whole = report["totals"]["value_usd"].as_f64().filter(|usd| *usd > 0.0);
    let group = |row: &Value| {
        let name = |key: &str| if row[key] == "" { "(none)".into() } else { row[key].clone() };
        let mut group = Map::from_iter(by.iter().map(|key| (key.to_string(), name(key))));
        group.extend(
            pick(row, "requests total_tokens value_usd").as_object().cloned().unwrap_or_default(),
        );
        let share = row["value_usd"].as_f64().zip(whole).map(|(usd, whole)| usd / whole);
        group.insert("share".into(), json!(share));
        group
    };
    report["rows"] = rows(&report).map(group).collect();
    report
}

fn sessions(mut report: Value) -> Value {
    let keys = "session_id title sender project branch machine last_request models requests \
                total_tokens value_usd subagent_usd peak_context_tokens";
    report["rows"] = rows(&report).map(|row| pick(row, keys)).collect();
    report
}

/// The list of requests would fill the context that it describes.
fn session(mut report: Value) -> Value {
    let is_main = |call: &&Value| call["is_subagent"] == false && call["requests"] == 1;
    let latest = rows(&report).filter(is_main).last().map(|call| call["prompt_tokens"].clone());
    report["session"]["latest_context_tokens"] = json!(latest);
    if let Some(fields) = report.as_object_mut() {
        fields.retain(|key, _| key != "rows" && key != "client_totals");
    }
    if let Some(Value::Array(files)) = report.pointer_mut("/context/files") {
        files.truncate(FILES_LISTED);
        for file in files {
            file["path"] = json!(file["path"].as_str().map(without_place));
        }
    }
    report
}

/// An answer goes on to the model's provider, so of a full path it has only the file's name.
fn without_place(path: &str) -> &str {
    let is_full = path.starts_with(['/', '\\', '~']) || path.contains(':');
    if is_full { path.rsplit(['/', '\\']).next().unwrap_or_default() } else { path }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_comes_without_its_requests_or_any_full_path() {
        let call = |tokens, is_subagent| json!({"requests": 1, "is_subagent": is_subagent, "prompt_tokens": tokens});
        let paths = [Some("/CANARY/a.rs"), Some("C:\\CANARY\\b.rs"), Some("src/c.rs"), None];
        let answer = session(json!({
            "rows": [call(5, false), call(7, false), call(9, true)],
            "session": {},
            "context": {"files": paths.map(|path| json!({"path": path}))},
        }));
        let files =
            [Some("a.rs"), Some("b.rs"), Some("src/c.rs"), None].map(|path| json!({"path": path}));
        assert_eq!(
            answer,
            json!({"session": {"latest_context_tokens": 7}, "context": {"files": files}})
        );
    }
}
