//! Reads whose work a call was, from its resource, its request's header and its own attributes.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use tokenledger_proto::Value;
use tokenledger_proto::attribution::{
    CUSTOM_PREFIX, Dimension, MAX_ATTRIBUTES, MAX_KEY_BYTES, is_valid_key, private_form,
};
use tokenledger_proto::resource::{is_detected, is_users_own};
use tokenledger_rows::Attribution;

use super::{Context, Rejection};
use crate::otlp::Attributes;

/// Distinct custom keys in one export request.
const MAX_KEYS_PER_REQUEST: usize = 256;
/// A resource's attributes are copied to each of its calls, so a small request could otherwise
/// become a great many bytes of rows.
const MAX_BYTES_PER_REQUEST: usize = 32 << 20;

/// A framework gives this whether or not anyone chose a name, so it yields to a run's agent.
const FRAMEWORKS_AGENT: &str = "gen_ai.agent.name";

const PRIVATE_NAME: &str = "private_name";

/// Where an attribute was found. Later places override earlier ones.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// The process's defaults, which people write by hand in `OTEL_RESOURCE_ATTRIBUTES`.
    Resource,
    Header,
    Record,
}

enum Meaning<'a> {
    Dimension(Dimension),
    /// A convention's name for a dimension. It yields to ours in the same place.
    StandIn(Dimension),
    Custom(&'a str),
    /// The user's own, under a name that suggests content or a secret.
    Withheld,
}

fn meaning(key: &str, place: Place) -> Option<Meaning<'_>> {
    if let Some(name) = key.strip_prefix("tokenledger.") {
        let custom = key.strip_prefix(CUSTOM_PREFIX).map(Meaning::Custom);
        return custom.or_else(|| Dimension::named(name).map(Meaning::Dimension));
    }
    match key {
        "enduser.id" => Some(Meaning::StandIn(Dimension::Owner)),
        FRAMEWORKS_AGENT => Some(Meaning::StandIn(Dimension::Agent)),
        // A record's other attributes are the instrumentation's, and may be content.
        _ if place != Place::Resource => None,
        // Nearly every resource has these, so they skip the lists.
        "service.name" | "service.version" | "os.type" | "os.version" | "host.arch" => None,
        "deployment.environment.name" | "deployment.environment" => {
            Some(Meaning::Custom("environment"))
        }
        _ if is_detected(key) => None,
        _ => Some(match Dimension::named(key) {
            Some(dimension) => Meaning::StandIn(dimension),
            None if is_users_own(key) => Meaning::Custom(key),
            None => Meaning::Withheld,
        }),
    }
}

/// Reads the attribution of one request's records, within that request's limits.
#[derive(Default)]
pub(super) struct Attributor {
    header: Vec<(String, Value<'static>)>,
    keys: HashSet<String>,
    bytes: usize,
    /// Those that went beyond a limit, in the whole request.
    dropped: u64,
    /// How many attributes the record in hand has lost, by reason.
    pub(super) losses: BTreeMap<&'static str, u64>,
}

impl Attributor {
    pub(super) fn new(header: &str) -> Self {
        let pairs = tokenledger_proto::context::decode(header).take(2 * MAX_ATTRIBUTES);
        let header = pairs.map(|(key, value)| (key, Value::Text(value.into()))).collect();
        Self { header, ..Self::default() }
    }

    pub(super) fn read(
        &mut self,
        context: Context<'_>,
        record: &Attributes<'_>,
    ) -> Result<Attribution, Rejection> {
        if self.bytes > MAX_BYTES_PER_REQUEST {
            return Err(format!(
                "the attributes of one request's calls come to over {} MiB; send smaller batches",
                MAX_BYTES_PER_REQUEST >> 20
            )
            .into());
        }
        let mut found = Attribution::default();
        // One key can be in all three places.
        let mut lost = BTreeMap::new();
        let header = std::mem::take(&mut self.header);
        let in_header = |key: &str| header.iter().find(|(its, _)| its == key).map(|(_, it)| it);
        let is_own = |key: &str, value: &Value<'_>| match key {
            _ if meaning(key, Place::Record).is_none() => false,
            FRAMEWORKS_AGENT if in_header(Dimension::Agent.attribute()).is_some() => false,
            // Claude Code repeats its resource on each record, which must not raise its precedence.
            _ => context.resource.get(key) != Some(value) || in_header(key) == Some(value),
        };
        // From the highest place down, so that the most specific attributes are within the cap.
        let own = record.iter().filter(|(key, value)| is_own(key, value));
        self.add(context, own, Place::Record, (&mut found, &mut lost));
        let own_count = found.dimensions.len() + found.attributes.len();
        let pairs = header.iter().map(|(key, value)| (key.as_str(), value));
        self.add(context, pairs, Place::Header, (&mut found, &mut lost));
        self.add(context, context.resource.iter(), Place::Resource, (&mut found, &mut lost));
        for (_, reason) in lost.into_iter().filter(|(key, _)| !found.attributes.contains_key(*key))
        {
            *self.losses.entry(reason).or_default() += 1;
            self.dropped += u64::from(reason != PRIVATE_NAME);
        }
        self.header = header;

        found.rank = (own_count << 8 | (found.dimensions.len() + found.attributes.len())) as u16;
        if let Some(name) = context.repository(record) {
            found.dimensions.insert("project", context.name(name).into_owned());
        }
        self.bytes += found.bytes();
        Ok(found)
    }

    /// Fills what `found` still lacks.
    fn add<'a, 'v: 'a>(
        &mut self,
        context: Context<'_>,
        pairs: impl Iterator<Item = (&'a str, &'a Value<'v>)>,
        place: Place,
        (found, lost): (&mut Attribution, &mut BTreeMap<&'a str, &'static str>),
    ) {
        let (mut stand_ins, mut customs) = (Vec::new(), 0);
        for (key, value) in pairs {
            match meaning(key, place) {
                Some(Meaning::Dimension(dimension)) => set(context, dimension, value, found),
                Some(Meaning::StandIn(dimension)) => stand_ins.push((dimension, value)),
                Some(Meaning::Custom(key)) if !found.attributes.contains_key(key) => {
                    customs += 1;
                    let fits = found.attributes.len() < MAX_ATTRIBUTES && customs <= MAX_ATTRIBUTES;
                    if let Some(reason) = self.objection(key, fits) {
                        lost.insert(key, reason);
                    } else if let Some(text) = text(value) {
                        found.attributes.insert(key.to_owned(), kept(context, &text, true));
                    }
                }
                Some(Meaning::Withheld) => drop(lost.insert(key, PRIVATE_NAME)),
                _ => {}
            }
        }
        for (dimension, value) in stand_ins {
            set(context, dimension, value, found);
        }
    }

    /// Why `key` cannot be kept, in the words of the view `dropped_attributes`.
    fn objection(&mut self, key: &str, fits: bool) -> Option<&'static str> {
        match self.keys.contains(key) {
            false if !is_valid_key(key) => Some("invalid_key"),
            _ if !fits => Some("too_many_on_call"),
            true => None,
            false if self.keys.len() == MAX_KEYS_PER_REQUEST => Some("too_many_in_upload"),
            false => {
                self.keys.insert(key.to_owned());
                None
            }
        }
    }

    /// What the sender should be told although its calls were stored.
    pub(super) fn warning(&self) -> Option<String> {
        (self.dropped > 0).then(|| {
            format!(
                "{} custom attributes were left out: a call may have {MAX_ATTRIBUTES}, a request \
                 {MAX_KEYS_PER_REQUEST} distinct keys, and a key {MAX_KEY_BYTES} bytes of letters, \
                 digits and _-.:",
                self.dropped
            )
        })
    }
}

fn set(context: Context<'_>, dimension: Dimension, value: &Value<'_>, found: &mut Attribution) {
    let Some(mut text) = text(value) else { return };
    if matches!(dimension, Dimension::Billing | Dimension::Outcome | Dimension::RunType) {
        text = text.to_lowercase().into();
    }
    if dimension != Dimension::Billing || matches!(&*text, "metered" | "subscription") {
        let value = || kept(context, &text, dimension.is_chosen(&text));
        found.dimensions.entry(dimension.name()).or_insert_with(value);
    }
}

fn text<'a>(value: &'a Value<'_>) -> Option<Cow<'a, str>> {
    match value {
        Value::Text(text) => Some(text.trim()).filter(|text| !text.is_empty()).map(Cow::from),
        Value::Int(number) => Some(number.to_string().into()),
        Value::Double(number) => Some(number.to_string().into()),
        Value::Bool(flag) => Some(flag.to_string().into()),
        Value::Other => None,
    }
}

pub(super) fn kept(context: Context<'_>, text: &str, is_chosen: bool) -> String {
    private_form(&context.policy.names, text, is_chosen)
}
