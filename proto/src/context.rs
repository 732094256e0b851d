//! How a run's context passes from a process to its children.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::attribution::{CONTEXT_HEADER, CUSTOM_PREFIX, Dimension};

/// Holds what the current run was told about itself, in the form of [`encode`].
pub const CONTEXT_VARIABLE: &str = "TOKENLEDGER_CONTEXT";
pub const RUN_ID_VARIABLE: &str = "TOKENLEDGER_RUN_ID";
pub const RESOURCE_VARIABLE: &str = "OTEL_RESOURCE_ATTRIBUTES";
pub const HEADERS_VARIABLE: &str = "OTEL_EXPORTER_OTLP_HEADERS";
pub const LOGS_HEADERS_VARIABLE: &str = "OTEL_EXPORTER_OTLP_LOGS_HEADERS";
/// Claude Code hides `OTEL_*` from the commands it runs, so each has a copy under this prefix.
pub const COPY_PREFIX: &str = "TOKENLEDGER_COPY_";

/// Half of what common proxies allow in one header.
const MAX_HEADER_BYTES: usize = 4096;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-');

/// Attribute names of [`crate::attribution`], and their values.
pub type Entries = BTreeMap<String, String>;

pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// `key=value,key=value` with percent-encoding, as OpenTelemetry's variables are written.
pub fn encode<'a>(entries: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    let pairs =
        entries.into_iter().map(|(key, value)| format!("{}={}", escape(key), escape(value)));
    pairs.collect::<Vec<_>>().join(",")
}

/// The pairs of such a list. Whatever is not a pair is passed over.
pub fn decode(list: &str) -> impl Iterator<Item = (String, String)> {
    let plain = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let pairs = list.split(',').filter_map(|pair| pair.split_once('='));
    pairs.map(move |(key, value)| (plain(key), plain(value)))
}

/// The attribute that a baggage entry stands for. Other baggage belongs to other systems.
pub fn from_baggage(key: &str) -> Option<&str> {
    match key {
        "enduser.id" => Some(Dimension::Owner.attribute()),
        _ => key.starts_with("tokenledger.").then_some(key),
    }
}

/// Makes `context` that of a new run below its current one, inheriting all but the outcome.
pub fn begin_run(context: &mut Entries, run_id: String) {
    context.remove(Dimension::Outcome.attribute());
    if let Some(parent) = context.insert(Dimension::RunId.attribute().into(), run_id) {
        context.insert(Dimension::ParentRunId.attribute().into(), parent);
    }
}

/// The variables that put a child process under `context`, given those that it would have.
pub fn child_variables(context: &Entries, variable: impl Fn(&str) -> Option<String>) -> Entries {
    let outcome = Dimension::Outcome.attribute();
    let resource = variable(RESOURCE_VARIABLE).unwrap_or_default();
    let is_replaced = |key: &str| context.contains_key(key) || key == outcome;
    let resource = extended(&resource, is_replaced, encode(context));

    let mut header = encode(context);
    if header.len() > MAX_HEADER_BYTES {
        header = encode(context.iter().filter(|(key, _)| !key.starts_with(CUSTOM_PREFIX)));
    }
    // In most SDKs the variable for logs replaces the general one, so it must repeat it.
    let headers = variable(LOGS_HEADERS_VARIABLE).or_else(|| variable(HEADERS_VARIABLE));
    let header = format!("{CONTEXT_HEADER}={}", escape(&header));
    let headers = extended(&headers.unwrap_or_default(), |key| key == CONTEXT_HEADER, header);

    let mut variables = Entries::from([(CONTEXT_VARIABLE.into(), encode(context))]);
    let run_id = context.get(Dimension::RunId.attribute());
    variables.extend(run_id.map(|id| (RUN_ID_VARIABLE.into(), id.clone())));
    for (name, value) in [(RESOURCE_VARIABLE, resource), (LOGS_HEADERS_VARIABLE, headers)] {
        variables.insert(format!("{COPY_PREFIX}{name}"), value.clone());
        variables.insert(name.into(), value);
    }
    variables
}

/// `list` less its replaced pairs, and then `more`. The pairs that stay are left as written.
fn extended(list: &str, is_replaced: impl Fn(&str) -> bool, more: String) -> String {
    let stays = |pair: &&str| decode(pair).any(|(key, _)| !is_replaced(&key));
    let pairs = list.split(',').filter(stays).chain([more.as_str()]);
    pairs.filter(|pair| !pair.is_empty()).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_keeps_the_users_own_pairs_and_gets_the_new_run() {
        let mut context: Entries = decode(
            "tokenledger.run_id=1,tokenledger.outcome=failure,tokenledger.agent=a%2C%3D%20é",
        )
        .collect();
        begin_run(&mut context, "2".into());
        let variables = child_variables(&context, |name| match name {
            RESOURCE_VARIABLE => {
                Some("team=a b,tokenledger.run_id=1,tokenledger.outcome=x,".into())
            }
            HEADERS_VARIABLE => Some("key=Bearer%20k".into()),
            _ => None,
        });
        let ours =
            "tokenledger.agent=a%2C%3D%20%C3%A9,tokenledger.parent_run_id=1,tokenledger.run_id=2";
        assert_eq!(variables[CONTEXT_VARIABLE], ours);
        assert_eq!(variables[RESOURCE_VARIABLE], format!("team=a b,{ours}"));
        assert_eq!(
            decode(&variables[LOGS_HEADERS_VARIABLE]).collect::<Vec<_>>(),
            [("key".into(), "Bearer k".into()), (CONTEXT_HEADER.into(), ours.into())]
        );
    }
}
