-- Every column merges by min, max or bit-or, so order and repeats cannot change a row and the
-- receiver never reads before it writes. A source fills the shared columns and its own (t_ for
-- transcripts, o_ for telemetry) and leaves the other's at values that lose every merge.
--
-- Tuples stay unnamed: reading a named element would skip the merge of the tuple as a whole.
-- A claim is a tuple led by (rank, microsecond received): the best rank wins, then the first.
CREATE TABLE IF NOT EXISTS request_facts (
  -- The day inside a time-ordered request id, else 0. It depends on the id alone, so that
  -- reports of one request meet whatever their timestamps, and yet time filters prune. Calls of
  -- senders other than Claude Code go under the day they ended: see rows/dated.rs.
  day UInt16 CODEC(ZSTD(1)),
  request_id String CODEC(ZSTD(1)),
  workspace LowCardinality(String),
  iteration UInt8 CODEC(ZSTD(1)),
  ts SimpleAggregateFunction(min, DateTime64(3, 'UTC')) CODEC(Delta, ZSTD(1)),
  -- 1 transcript, 2 telemetry, 4 the transcript's report was withdrawn. From other senders:
  -- 8 the call ended on this day, 16 it has token counts, 32 it is counted elsewhere.
  sources SimpleAggregateFunction(groupBitOr, UInt8) CODEC(ZSTD(1)),
  -- Claim on the machine.
  host SimpleAggregateFunction(min, Tuple(UInt8, UInt64, String)) CODEC(ZSTD(1)),

  -- Claim on (session, project, branch).
  t_origin SimpleAggregateFunction(min, Tuple(UInt8, UInt64, String, String, String)) CODEC(ZSTD(1)),
  -- (line rank, input, output, cache read, 5m write, 1h write, web searches, pricing), where the
  -- rank orders lines by output and then by having a stop reason, and pricing is 1 fast, 2 US,
  -- 4 batch.
  t_counts SimpleAggregateFunction(max, Tuple(UInt32, UInt32, UInt32, UInt32, UInt32, UInt32, UInt16, UInt8)) CODEC(ZSTD(1)),
  -- (line rank, thinking tokens, web fetches, stop reason, region, tier, iteration kind)
  t_detail SimpleAggregateFunction(max, Tuple(UInt32, UInt32, UInt16, String, String, String, String)) CODEC(ZSTD(1)),
  -- (2 main thread, 1 subagent, 0 copy; agent id; agent type)
  t_agent SimpleAggregateFunction(max, Tuple(UInt8, String, String)) CODEC(ZSTD(1)),
  t_model SimpleAggregateFunction(max, LowCardinality(String)),
  t_entry_point SimpleAggregateFunction(max, LowCardinality(String)),
  t_skill SimpleAggregateFunction(max, LowCardinality(String)),
  t_plugin SimpleAggregateFunction(max, LowCardinality(String)),
  t_mcp_server SimpleAggregateFunction(max, LowCardinality(String)),
  -- From `ts` to the request's end; and to that end from its start and from the user's prompt.
  -- Each is -1 when unknown.
  t_to_end_ms SimpleAggregateFunction(max, Int32) CODEC(T64, ZSTD(1)),
  t_from_start_ms SimpleAggregateFunction(max, Int32) CODEC(T64, ZSTD(1)),
  t_from_prompt_ms SimpleAggregateFunction(max, Int32) CODEC(ZSTD(1)),
  -- Under a fingerprint, the calls that share it: message -> output, or 2^32 - 1 once withdrawn.
  t_calls SimpleAggregateFunction(maxMap, Map(UInt64, UInt32)) CODEC(ZSTD(1)),

  -- (output, cache read, 1h write, 5m write, input, pricing): a report that tells the cache from
  -- the input beats one that does not.
  o_counts SimpleAggregateFunction(max, Tuple(UInt32, UInt32, UInt32, UInt32, UInt32, UInt8)) CODEC(ZSTD(1)),
  -- Parts of the input and output, such as audio, where a sender reports them.
  o_token_details SimpleAggregateFunction(maxMap, Map(String, UInt32)) CODEC(ZSTD(1)),
  -- (how much the report knows, fixed dimensions, custom attributes)
  o_attribution SimpleAggregateFunction(max, Tuple(UInt16, Map(String, String), Map(String, String))) CODEC(ZSTD(1)),
  o_session SimpleAggregateFunction(max, String) CODEC(ZSTD(1)),
  o_model SimpleAggregateFunction(max, LowCardinality(String)),
  o_agent_id SimpleAggregateFunction(max, String) CODEC(ZSTD(1)),
  o_agent_type SimpleAggregateFunction(max, LowCardinality(String)),
  o_skill SimpleAggregateFunction(max, LowCardinality(String)),
  o_plugin SimpleAggregateFunction(max, LowCardinality(String)),
  o_mcp_server SimpleAggregateFunction(max, LowCardinality(String)),
  o_query_source SimpleAggregateFunction(max, LowCardinality(String)),
  o_status SimpleAggregateFunction(max, LowCardinality(String)),
  o_cache_miss_cause SimpleAggregateFunction(max, LowCardinality(String)),
  -- These three are -1 when unknown.
  o_duration_ms SimpleAggregateFunction(max, Int32) CODEC(T64, ZSTD(1)),
  o_ttft_ms SimpleAggregateFunction(max, Int32) CODEC(T64, ZSTD(1)),
  o_cost_nanos SimpleAggregateFunction(max, Int64) CODEC(T64, ZSTD(1)),
  -- Under a fingerprint, the events that share it: (output, event, duration, cost).
  o_calls SimpleAggregateFunction(groupUniqArrayArray, Array(Tuple(UInt32, UInt64, Int32, Int64))) CODEC(ZSTD(1)),

  effort SimpleAggregateFunction(max, LowCardinality(String)),
  client_version SimpleAggregateFunction(max, LowCardinality(String)),
  INDEX by_time ts TYPE minmax GRANULARITY 1
) ENGINE = AggregatingMergeTree
PARTITION BY intDiv(day, 32)
ORDER BY (day, request_id, workspace, iteration)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- What a session lends to the requests, tool calls and metric points that only telemetry saw,
-- and to the requests that only its transcript saw.
CREATE TABLE IF NOT EXISTS session_facts (
  session_id String CODEC(ZSTD(1)),
  workspace LowCardinality(String),
  ts SimpleAggregateFunction(max, DateTime64(3, 'UTC')) CODEC(ZSTD(1)),
  host SimpleAggregateFunction(min, Tuple(UInt8, UInt64, String)) CODEC(ZSTD(1)),
  -- (rank, millisecond of the request, project, branch): where the session began.
  place SimpleAggregateFunction(min, Tuple(UInt8, UInt64, String, String)) CODEC(ZSTD(1)),
  -- (1 if there is none, millisecond of the request, o_attribution): the first that it had.
  attribution SimpleAggregateFunction(min, Tuple(UInt8, UInt64, Tuple(UInt16, Map(String, String), Map(String, String)))) CODEC(ZSTD(1)),
  -- The ticket that its first prompt named.
  ticket SimpleAggregateFunction(max, String) CODEC(ZSTD(1))
) ENGINE = AggregatingMergeTree
ORDER BY (session_id, workspace)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
