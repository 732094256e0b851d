//! The fields that we read from one transcript record. Everything else is skipped.

use crate::sources::json::{Raw, Scan, Scanner};

#[derive(Default)]
pub(super) struct Line<'a> {
    /// The whole record, for the rare types whose fields are not listed here.
    pub(super) bytes: &'a [u8],
    pub(super) kind: Raw<'a>,
    pub(super) subtype: Raw<'a>,
    pub(super) uuid: Raw<'a>,
    pub(super) timestamp: Raw<'a>,
    pub(super) session_id: Raw<'a>,
    pub(super) request_session_id: Raw<'a>,
    pub(super) forked_from: Raw<'a>,
    pub(super) is_sidechain: Raw<'a>,
    pub(super) agent_id: Raw<'a>,
    pub(super) cwd: Raw<'a>,
    pub(super) branch: Raw<'a>,
    pub(super) version: Raw<'a>,
    pub(super) entry_point: Raw<'a>,
    pub(super) request_id: Raw<'a>,
    pub(super) requested_model: Raw<'a>,
    pub(super) effort: Raw<'a>,
    pub(super) subagent_type: Raw<'a>,
    pub(super) skill: Raw<'a>,
    pub(super) plugin: Raw<'a>,
    pub(super) mcp_server: Raw<'a>,
    pub(super) duration_ms: Raw<'a>,
    pub(super) data: Raw<'a>,
    pub(super) attachment_kind: Raw<'a>,
    pub(super) attachment_sent: Raw<'a>,
    pub(super) attachment_came: Raw<'a>,
    pub(super) is_meta: Raw<'a>,
    pub(super) is_summary: Raw<'a>,
    pub(super) prompt_source: Raw<'a>,
    pub(super) call_id: Raw<'a>,
    pub(super) tool_result: Raw<'a>,
    pub(super) decision: Raw<'a>,
    pub(super) decided_by: Raw<'a>,
    pub(super) message: Message<'a>,
}

#[derive(Default)]
pub(super) struct Message<'a> {
    pub(super) id: Raw<'a>,
    pub(super) model: Raw<'a>,
    pub(super) stop_reason: Raw<'a>,
    pub(super) content: Raw<'a>,
    /// The last block of text in `content`.
    pub(super) text: Raw<'a>,
    pub(super) tools: Vec<ToolBlock<'a>>,
    pub(super) usage: Option<Usage<'a>>,
}

/// A `tool_use` or a `tool_result`.
#[derive(Default)]
pub(super) struct ToolBlock<'a> {
    pub(super) id: Raw<'a>,
    pub(super) name: Raw<'a>,
    pub(super) input: Input<'a>,
    pub(super) is_error: Raw<'a>,
    pub(super) content: Raw<'a>,
}

#[derive(Default)]
pub(super) struct Input<'a> {
    pub(super) command: Raw<'a>,
    pub(super) path: Raw<'a>,
    pub(super) agent_type: Raw<'a>,
}

#[derive(Default)]
pub(super) struct Usage<'a> {
    pub(super) counts: Counts<'a>,
    pub(super) thinking: Raw<'a>,
    pub(super) web_searches: Raw<'a>,
    pub(super) web_fetches: Raw<'a>,
    pub(super) speed: Raw<'a>,
    pub(super) region: Raw<'a>,
    pub(super) service_tier: Raw<'a>,
    pub(super) iterations: Vec<Iteration<'a>>,
}

#[derive(Default)]
pub(super) struct Iteration<'a> {
    pub(super) kind: Raw<'a>,
    pub(super) model: Raw<'a>,
    pub(super) counts: Counts<'a>,
}

#[derive(Default)]
pub(super) struct Counts<'a> {
    pub(super) input: Raw<'a>,
    pub(super) output: Raw<'a>,
    pub(super) cache_read: Raw<'a>,
    pub(super) cache_write: Raw<'a>,
    pub(super) cache_write_5m: Raw<'a>,
    pub(super) cache_write_1h: Raw<'a>,
}

impl<'a> Line<'a> {
    /// Reads the object that `bytes` starts with. [`Self::bytes`] tells where it ended.
    pub(super) fn parse(bytes: &'a [u8]) -> Scan<Self> {
        let mut line = Self::default();
        line.read(bytes).map(|()| line)
    }

    pub(super) fn read(&mut self, bytes: &'a [u8]) -> Scan {
        let mut scanner = Scanner::new(bytes, 0);
        scanner.object(|scanner, key| self.field(scanner, key))?;
        self.bytes = &bytes[..scanner.position()];
        Ok(())
    }

    /// Any top-level field, at the cost of scanning the record again.
    pub(super) fn get(&self, name: &str) -> Raw<'a> {
        Scanner::new(self.bytes, 0).value().unwrap_or_default().get(name)
    }

    fn field(&mut self, scanner: &mut Scanner<'a>, key: &[u8]) -> Scan {
        scanner.keep(match key {
            b"type" => &mut self.kind,
            b"subtype" => &mut self.subtype,
            b"uuid" => &mut self.uuid,
            b"timestamp" => &mut self.timestamp,
            b"sessionId" => &mut self.session_id,
            b"requestSessionId" => &mut self.request_session_id,
            b"forkedFrom" => &mut self.forked_from,
            b"isSidechain" => &mut self.is_sidechain,
            b"agentId" => &mut self.agent_id,
            b"cwd" => &mut self.cwd,
            b"gitBranch" => &mut self.branch,
            b"version" => &mut self.version,
            b"entrypoint" => &mut self.entry_point,
            b"requestId" => &mut self.request_id,
            b"requestedModel" => &mut self.requested_model,
            b"effort" => &mut self.effort,
            b"attributionAgent" => &mut self.subagent_type,
            b"attributionSkill" => &mut self.skill,
            b"attributionPlugin" => &mut self.plugin,
            b"attributionMcpServer" => &mut self.mcp_server,
            b"durationMs" => &mut self.duration_ms,
            b"data" => &mut self.data,
            b"isMeta" => &mut self.is_meta,
            b"isCompactSummary" => &mut self.is_summary,
            b"promptSource" => &mut self.prompt_source,
            b"toolUseId" => &mut self.call_id,
            b"toolUseResult" => &mut self.tool_result,
            b"permissionDecision" => {
                return scanner.object(|scanner, key| match key {
                    b"decision" => scanner.keep(&mut self.decision),
                    b"source" => scanner.keep(&mut self.decided_by),
                    _ => scanner.skip(),
                });
            }
            b"message" => return scanner.object(|scanner, key| self.message.field(scanner, key)),
            b"attachment" => {
                return scanner.object(|scanner, key| match key {
                    b"type" => scanner.keep(&mut self.attachment_kind),
                    b"sent" => scanner.keep(&mut self.attachment_sent),
                    b"came" => scanner.keep(&mut self.attachment_came),
                    _ => scanner.skip(),
                });
            }
            _ => return scanner.skip(),
        })
    }
}

impl<'a> Message<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Scan<Self> {
        let mut message = Self::default();
        Scanner::new(bytes, 0).object(|scanner, key| message.field(scanner, key))?;
        Ok(message)
    }

    fn field(&mut self, scanner: &mut Scanner<'a>, key: &[u8]) -> Scan {
        match key {
            b"id" => scanner.keep(&mut self.id),
            b"model" => scanner.keep(&mut self.model),
            b"stop_reason" => scanner.keep(&mut self.stop_reason),
            b"content" => {
                self.content =
                    scanner.spanned(|scanner| scanner.list(|block| self.block(block)))?;
                Ok(())
            }
            b"usage" if scanner.peek() == Some(b'{') => {
                let usage = self.usage.insert(Usage::default());
                scanner.object(|scanner, key| usage.field(scanner, key))
            }
            _ => scanner.skip(),
        }
    }

    fn block(&mut self, scanner: &mut Scanner<'a>) -> Scan {
        let (mut kind, mut block) = (Raw::default(), ToolBlock::default());
        scanner.object(|scanner, key| match key {
            b"type" => scanner.keep(&mut kind),
            b"text" => scanner.keep(&mut self.text),
            b"id" | b"tool_use_id" => scanner.keep(&mut block.id),
            b"name" => scanner.keep(&mut block.name),
            b"input" => block.input.read(scanner),
            b"is_error" => scanner.keep(&mut block.is_error),
            b"content" => scanner.keep(&mut block.content),
            _ => scanner.skip(),
        })?;
        if matches!(kind.bytes(), br#""tool_use""# | br#""tool_result""#) {
            self.tools.push(block);
        }
        Ok(())
    }
}

impl<'a> Input<'a> {
    pub(super) fn read(&mut self, scanner: &mut Scanner<'a>) -> Scan {
        scanner.object(|scanner, key| match key {
            b"command" => scanner.keep(&mut self.command),
            b"file_path" => scanner.keep(&mut self.path),
            b"subagent_type" => scanner.keep(&mut self.agent_type),
            _ => scanner.skip(),
        })
    }
}

impl<'a> Usage<'a> {
    fn field(&mut self, scanner: &mut Scanner<'a>, key: &[u8]) -> Scan {
        match key {
            b"speed" => scanner.keep(&mut self.speed),
            b"inference_geo" => scanner.keep(&mut self.region),
            b"service_tier" => scanner.keep(&mut self.service_tier),
            b"output_tokens_details" => scanner.object(|scanner, key| match key {
                b"thinking_tokens" => scanner.keep(&mut self.thinking),
                _ => scanner.skip(),
            }),
            b"server_tool_use" => scanner.object(|scanner, key| match key {
                b"web_search_requests" => scanner.keep(&mut self.web_searches),
                b"web_fetch_requests" => scanner.keep(&mut self.web_fetches),
                _ => scanner.skip(),
            }),
            b"iterations" => scanner.list(|scanner| {
                let mut iteration = Iteration::default();
                scanner.object(|scanner, key| match key {
                    b"type" => scanner.keep(&mut iteration.kind),
                    b"model" => scanner.keep(&mut iteration.model),
                    _ => iteration.counts.field(scanner, key),
                })?;
                if iteration.kind.is_set() {
                    self.iterations.push(iteration);
                }
                Ok(())
            }),
            _ => self.counts.field(scanner, key),
        }
    }
}

impl<'a> Counts<'a> {
    fn field(&mut self, scanner: &mut Scanner<'a>, key: &[u8]) -> Scan {
        match key {
            b"input_tokens" => scanner.keep(&mut self.input),
            b"output_tokens" => scanner.keep(&mut self.output),
            b"cache_read_input_tokens" => scanner.keep(&mut self.cache_read),
            b"cache_creation_input_tokens" => scanner.keep(&mut self.cache_write),
            b"cache_creation" => scanner.object(|scanner, key| match key {
                b"ephemeral_5m_input_tokens" => scanner.keep(&mut self.cache_write_5m),
                b"ephemeral_1h_input_tokens" => scanner.keep(&mut self.cache_write_1h),
                _ => scanner.skip(),
            }),
            _ => scanner.skip(),
        }
    }
}
