//! One call to the model's API, as one or more transcript lines describe it.

use std::cmp::Reverse;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokenledger_proto::records::Request;
use tokenledger_proto::{Names, is_public_provider};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// Text that is usually short enough to need no allocation.
pub(crate) type Word = compact_str::CompactString;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Call {
    /// The time of its earliest line.
    pub(crate) time_ms: i64,
    pub(crate) timing: Timing,
    pub(crate) candidate: IdCandidate,
    /// Empty unless it is distinctive.
    pub(crate) message_id: String,
    pub(crate) reply: Reply,
    pub(crate) attribution: Attribution,
    /// Encoded apart, since the request logs of earlier versions end without it.
    #[serde(skip)]
    pub(crate) route: Route,
}

/// The agent whose files tell of a call, and who served it. Both are empty for Claude Code.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Route {
    pub(crate) sender: Word,
    pub(crate) provider: Word,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Timing {
    /// The time of its latest line.
    pub(crate) ended_ms: i64,
    pub(crate) started_ms: Option<i64>,
    /// When the user gave the prompt that it is the first answer to.
    pub(crate) prompted_ms: Option<i64>,
}

/// A request and the session that a line gives it to, as hashes.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RequestKey {
    /// The request's key in the index, unless another request has its message id.
    pub(crate) request: u64,
    pub(crate) candidate_id: u32,
    pub(crate) session: u32,
}

/// A line's say on what the request's id is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct IdCandidate {
    pub(crate) priority: IdPriority,
    pub(crate) request_id: String,
}

/// Among lines that share a message id, the highest priority gives the request id. A sidechain
/// line beside a main one is a replay, and its request id is not the original's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum IdPriority {
    SidechainWithoutId,
    SideQuestion,
    Sidechain,
    MainWithoutId,
    Main,
}

/// What the API answered. One line's reply wins whole.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reply {
    /// Set if the line had no request id.
    pub(crate) fingerprint: Option<String>,
    pub(crate) is_main: bool,
    pub(crate) model: Word,
    pub(crate) tokens: Tokens,
    pub(crate) thinking_tokens: Option<u64>,
    pub(crate) web_searches: Option<u64>,
    pub(crate) web_fetches: Option<u64>,
    pub(crate) stop_reason: Word,
    pub(crate) speed: Word,
    pub(crate) region: Word,
    pub(crate) service_tier: Word,
    pub(crate) effort: Word,
    pub(crate) iterations: Vec<BilledIteration>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tokens {
    pub(crate) input: u64,
    pub(crate) output: u64,
    pub(crate) cache_read: u64,
    pub(crate) cache_write_5m: u64,
    pub(crate) cache_write_1h: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct BilledIteration {
    pub(crate) kind: Word,
    pub(crate) model: Word,
    pub(crate) tokens: Tokens,
}

/// Who made the request, and where.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attribution {
    pub(crate) session_id: String,
    pub(crate) is_copy: bool,
    pub(crate) entry_point: Word,
    pub(crate) client_version: Word,
    pub(crate) is_subagent: bool,
    pub(crate) agent_id: String,
    /// Covers the fields below. A call saved before strict privacy was chosen is hashed on use.
    pub(crate) names_are_hashed: bool,
    pub(crate) subagent_type: Word,
    pub(crate) skill: Word,
    pub(crate) plugin: Word,
    pub(crate) mcp_server: Word,
    pub(crate) project: Word,
    pub(crate) branch: Word,
}

/// Calls on their way to another thread, packed into one buffer: freeing each one's ids
/// on a thread that did not allocate them costs more than packing does.
#[derive(Default)]
pub(crate) struct Calls {
    packed: Vec<u8>,
    len: usize,
    last: Option<Call>,
}

impl Calls {
    /// The lines of one reply are neighbours, so most are merged here and never looked up.
    pub(crate) fn add(&mut self, call: Call) {
        if let Some(last) = self.last.as_mut().filter(|last| last.has_same_ids(&call)) {
            return last.absorb(call);
        }
        self.len += 1;
        if let Some(finished) = self.last.replace(call) {
            postcard::to_io(&(&finished, &finished.route), &mut self.packed)
                .expect("a vector takes every write");
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn try_for_each<E>(
        self,
        mut visit: impl FnMut(Call) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut rest = &self.packed[..];
        while !rest.is_empty() {
            let (call, route): (Call, Route);
            ((call, route), rest) = postcard::take_from_bytes(rest).expect("`add` packed it");
            visit(Call { route, ..call })?;
        }
        self.last.map_or(Ok(()), visit)
    }
}

/// Orders replies, field by field: the greatest wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ReplyRank {
    output: u32,
    has_stop_reason: bool,
    is_main: bool,
    billed: u32,
}

/// Orders attributions, field by field: the greatest wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct AttributionRank {
    is_original: bool,
    is_main: bool,
    names_its_agent: bool,
}

impl Call {
    pub(crate) fn time(&self) -> Timestamp {
        Timestamp::from_millisecond(self.time_ms).unwrap_or_default()
    }

    pub(crate) fn key(&self) -> RequestKey {
        let request_id = self.reply.fingerprint.as_ref().unwrap_or(&self.candidate.request_id);
        RequestKey {
            request: match self.message_id.as_bytes() {
                [] => xxh3_64_with_seed(request_id.as_bytes(), 1),
                message_id => xxh3_64(message_id),
            },
            candidate_id: xxh3_64(self.candidate.request_id.as_bytes()) as u32,
            session: xxh3_64(self.attribution.session_id.as_bytes()) as u32,
        }
    }

    /// Whether the two are certainly one request.
    fn has_same_ids(&self, other: &Self) -> bool {
        self.candidate == other.candidate
            && self.message_id == other.message_id
            && (!self.message_id.is_empty() || self.reply.fingerprint == other.reply.fingerprint)
    }

    /// Takes from another sighting of the same request each part in which it is better.
    pub(crate) fn absorb(&mut self, other: Self) {
        // Other agents can stamp a copy with the time of its fork, and leave out its model.
        if !self.route.sender.is_empty() && (self.attribution.is_copy || other.attribution.is_copy)
        {
            if !other.attribution.is_copy {
                *self = other;
            }
            return;
        }
        self.time_ms = self.time_ms.min(other.time_ms);
        self.timing.ended_ms = self.timing.ended_ms.max(other.timing.ended_ms);
        if self.timing.started_ms.is_none() {
            self.timing = Timing { ended_ms: self.timing.ended_ms, ..other.timing };
        }
        if other.candidate.rank() > self.candidate.rank() {
            self.candidate = other.candidate;
        }
        if other.reply.rank() > self.reply.rank() {
            self.reply = other.reply;
        }
        if other.attribution.rank() > self.attribution.rank() {
            self.attribution = other.attribution;
        }
    }

    pub(crate) fn apply_privacy(&mut self, names: &Names) {
        self.attribution.apply_privacy(names);
        let provider = &mut self.route.provider;
        if names.is_strict() && !is_public_provider(provider) && !Names::is_hash(provider) {
            *provider = names.name(provider).into();
        }
    }

    pub(crate) fn into_request(self, request_id: String, message_id: String) -> Request {
        let time = self.time();
        let Self { reply, attribution, timing, route, .. } = self;
        let at = |time_ms| Timestamp::from_millisecond(time_ms).ok();
        let request = Request {
            time,
            started_at: timing.started_ms.and_then(at),
            ended_at: at(timing.ended_ms).filter(|end| *end != time),
            prompted_at: timing.prompted_ms.and_then(at),
            request_id,
            message_id,
            session_id: attribution.session_id,
            is_copy: attribution.is_copy,
            model: reply.model.into(),
            provider: route.provider.into(),
            thinking_tokens: reply.thinking_tokens,
            web_searches: reply.web_searches,
            web_fetches: reply.web_fetches,
            stop_reason: reply.stop_reason.into(),
            speed: reply.speed.into(),
            region: reply.region.into(),
            service_tier: reply.service_tier.into(),
            effort: reply.effort.into(),
            entry_point: attribution.entry_point.into(),
            client_version: attribution.client_version.into(),
            is_subagent: attribution.is_subagent,
            agent_id: attribution.agent_id,
            subagent_type: attribution.subagent_type.into(),
            skill: attribution.skill.into(),
            plugin: attribution.plugin.into(),
            mcp_server: attribution.mcp_server.into(),
            project: attribution.project.into(),
            branch: attribution.branch.into(),
            ..Request::default()
        };
        reply.tokens.set_on(request)
    }
}

impl IdCandidate {
    /// Ties go to the smaller id, so that the order of reading does not matter.
    fn rank(&self) -> (IdPriority, Reverse<&str>) {
        (self.priority, Reverse(&self.request_id))
    }
}

impl Reply {
    pub(crate) fn rank(&self) -> ReplyRank {
        let narrow = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
        let extra = self.iterations.iter().map(|iteration| iteration.tokens.total());
        ReplyRank {
            output: narrow(self.tokens.output),
            has_stop_reason: !self.stop_reason.is_empty(),
            is_main: self.is_main,
            billed: narrow(extra.fold(self.tokens.total(), u64::saturating_add)),
        }
    }
}

impl Tokens {
    pub(crate) fn cache_write(&self) -> u64 {
        self.cache_write_5m + self.cache_write_1h
    }

    pub(crate) fn total(&self) -> u64 {
        [self.input, self.output, self.cache_read]
            .into_iter()
            .fold(self.cache_write(), u64::saturating_add)
    }

    pub(crate) fn set_on(&self, request: Request) -> Request {
        Request {
            input_tokens: self.input,
            output_tokens: self.output,
            cache_read_tokens: self.cache_read,
            cache_write_5m_tokens: self.cache_write_5m,
            cache_write_1h_tokens: self.cache_write_1h,
            ..request
        }
    }
}

impl Attribution {
    pub(crate) fn rank(&self) -> AttributionRank {
        AttributionRank {
            is_original: !self.is_copy,
            is_main: !self.is_subagent,
            names_its_agent: !self.subagent_type.is_empty(),
        }
    }

    pub(crate) fn apply_privacy(&mut self, names: &Names) {
        if !names.is_strict() || std::mem::replace(&mut self.names_are_hashed, true) {
            return;
        }
        let Self { subagent_type, skill, plugin, mcp_server, project, branch, .. } = self;
        for name in [subagent_type, skill, plugin, mcp_server, project, branch] {
            *name = names.name(name).into();
        }
    }
}
