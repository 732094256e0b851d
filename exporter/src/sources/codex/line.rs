//! The fields of a rollout's line that the ledger has a use for, found in one scan.

use super::usage::Counts;
use crate::sources::json::{Raw, Scan, Scanner};

const WINDOW: [&str; 4] = ["used_percent", "window_minutes", "resets_at", "resets_in_seconds"];

/// `None` if it is missing, or of a shape that is not known.
type Counted = Option<Counts>;

#[derive(Default)]
pub(super) struct Line<'a> {
    pub(super) timestamp: Raw<'a>,
    pub(super) kind: Raw<'a>,
    /// Whole, for the kinds that come once in a turn at most.
    pub(super) payload: Raw<'a>,
    /// The rest are fields of the payload.
    pub(super) subtype: Raw<'a>,
    pub(super) role: Raw<'a>,
    pub(super) name: Raw<'a>,
    pub(super) call_id: Raw<'a>,
    pub(super) namespace: Raw<'a>,
    pub(super) arguments: Raw<'a>,
    pub(super) output: Raw<'a>,
    pub(super) thread_id: Raw<'a>,
    pub(super) session_id: Raw<'a>,
    pub(super) turn_id: Raw<'a>,
    pub(super) response_id: Raw<'a>,
    pub(super) model: Raw<'a>,
    pub(super) usage: Counted,
    /// Whether it has an `info`, and from that the running total and the last request's usage.
    pub(super) has_info: bool,
    pub(super) total: Counted,
    pub(super) last: Counted,
    /// From `rate_limits`: its id, and the [`WINDOW`] of each of its two slots.
    pub(super) limit_id: Raw<'a>,
    pub(super) windows: [Option<[Raw<'a>; 4]>; 2],
    /// The `id`, `status` and `exit_code` of its `item`.
    pub(super) item: [Raw<'a>; 3],
}

impl<'a> Line<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Scan<Self> {
        let mut line = Self::default();
        Scanner::whole(bytes, |scanner| {
            scanner.object(|scanner, key| match key {
                b"timestamp" => scanner.keep(&mut line.timestamp),
                b"type" => scanner.keep(&mut line.kind),
                b"payload" => {
                    line.payload =
                        scanner.spanned(|it| it.object(|it, key| line.field(it, key)))?;
                    Ok(())
                }
                _ => scanner.skip(),
            })
        })?;
        Ok(line)
    }

    fn field(&mut self, scanner: &mut Scanner<'a>, key: &[u8]) -> Scan {
        let slot = match key {
            b"type" => &mut self.subtype,
            b"role" => &mut self.role,
            b"name" => &mut self.name,
            b"call_id" => &mut self.call_id,
            b"namespace" => &mut self.namespace,
            b"arguments" | b"action" => &mut self.arguments,
            b"output" => &mut self.output,
            b"thread_id" => &mut self.thread_id,
            b"session_id" => &mut self.session_id,
            b"turn_id" => &mut self.turn_id,
            b"response_id" => &mut self.response_id,
            b"model" => &mut self.model,
            b"usage" => return Counts::scan(scanner).map(|it| self.usage = it),
            b"info" => return self.info(scanner),
            b"rate_limits" => return self.rate_limits(scanner),
            b"item" => return scanner.pick(["id", "status", "exit_code"]).map(|it| self.item = it),
            _ => return scanner.skip(),
        };
        scanner.keep(slot)
    }

    fn info(&mut self, scanner: &mut Scanner<'a>) -> Scan {
        self.has_info = scanner.peek() != Some(b'n');
        scanner.object(|scanner, key| match key {
            b"total_token_usage" => Counts::scan(scanner).map(|it| self.total = it),
            b"last_token_usage" => Counts::scan(scanner).map(|it| self.last = it),
            b"model" => scanner.keep(&mut self.model),
            _ => scanner.skip(),
        })
    }

    fn rate_limits(&mut self, scanner: &mut Scanner<'a>) -> Scan {
        scanner.object(|scanner, key| match key {
            b"limit_id" => scanner.keep(&mut self.limit_id),
            b"primary" | b"secondary" if scanner.peek() != Some(b'n') => {
                self.windows[usize::from(key != b"primary")] = Some(scanner.pick(WINDOW)?);
                Ok(())
            }
            _ => scanner.skip(),
        })
    }
}

/// What a `session_meta` says of its thread's family.
#[derive(Default)]
pub(super) struct Family {
    pub(super) id: String,
    /// The thread whose history this one goes on from.
    pub(super) base: String,
    /// For a subagent, the thread that started it, and the main one if the header names it.
    pub(super) parent: String,
    pub(super) root: String,
    pub(super) role: String,
}

impl Family {
    pub(super) fn of(header: Raw<'_>) -> Self {
        let [id, root, parent, role, forked_from, history_base, source] = header.pick([
            "id",
            "session_id",
            "parent_thread_id",
            "agent_role",
            "forked_from_id",
            "history_base",
            "source",
        ]);
        let subagent = source.get("subagent");
        let [spawner, spawned_as, depth] =
            subagent.get("thread_spawn").pick(["parent_thread_id", "agent_role", "depth"]);
        let first = |texts: &[Raw<'_>]| {
            texts
                .iter()
                .map(|it| it.text())
                .find(|it| !it.is_empty())
                .unwrap_or_default()
                .into_owned()
        };
        let only_parent = if depth.count() == Some(1) { spawner } else { Raw::default() };
        Self {
            id: first(&[id]),
            base: first(&[history_base.get("thread_id"), forked_from]),
            parent: first(&[parent, spawner]),
            root: first(&[root, only_parent]),
            role: first(&[role, spawned_as, subagent, subagent.get("other")]),
        }
    }
}
