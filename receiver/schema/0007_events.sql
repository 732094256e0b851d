-- The less frequent observations, a table to a family, so that a commit needs few inserts.
--
-- `key` says which reports are the same event, and deletions are stored as hashes of it. No view
-- looks inside it. `host` and `origin` are claims on the machine and on the session: see
-- 0001_requests.sql. Where a table has several kinds, a row leaves the others' columns at values
-- that lose every merge. `last_seen` is for an event that is renewed in place, and otherwise 1970.

CREATE TABLE IF NOT EXISTS limit_facts (
  key String CODEC(ZSTD(1)),
  workspace LowCardinality(String),
  ts DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1)),
  host SimpleAggregateFunction(min, Tuple(UInt8, UInt64, String)) CODEC(ZSTD(1)),
  -- `limit_hit` or `meter_reading`.
  kind LowCardinality(String),
  origin SimpleAggregateFunction(min, Tuple(UInt8, UInt64, String)) CODEC(ZSTD(1)),
  -- Which limit, such as `five_hour`.
  limit_name SimpleAggregateFunction(max, LowCardinality(String)),
  -- Unix milliseconds, or 0 when unknown.
  reset_ms SimpleAggregateFunction(max, Int64) CODEC(ZSTD(1)),
  is_manual SimpleAggregateFunction(max, Bool),
  used_percentage SimpleAggregateFunction(max, Float64) CODEC(ZSTD(1)),
  written SimpleAggregateFunction(max, DateTime64(6, 'UTC')) MATERIALIZED now64(6),
  INDEX by_written written TYPE minmax GRANULARITY 1
) ENGINE = AggregatingMergeTree
ORDER BY (kind, workspace, ts, key)
SETTINGS index_granularity = 1024,
  fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE TABLE IF NOT EXISTS error_facts (
  key String CODEC(ZSTD(1)),
  workspace LowCardinality(String),
  ts SimpleAggregateFunction(min, DateTime64(3, 'UTC')) CODEC(ZSTD(1)),
  host SimpleAggregateFunction(min, Tuple(UInt8, UInt64, String)) CODEC(ZSTD(1)),
  origin SimpleAggregateFunction(min, Tuple(UInt8, UInt64, String)) CODEC(ZSTD(1)),
  -- 1 transcript, 2 telemetry.
  sources SimpleAggregateFunction(groupBitOr, UInt8),
  request_id SimpleAggregateFunction(max, String) CODEC(ZSTD(1)),
  model SimpleAggregateFunction(max, LowCardinality(String)),
  t_category SimpleAggregateFunction(max, LowCardinality(String)),
  o_category SimpleAggregateFunction(max, LowCardinality(String)),
  status_code SimpleAggregateFunction(max, Nullable(UInt16)),
  -- Some report says that the client did not try again.
  is_final SimpleAggregateFunction(max, Bool),
  written SimpleAggregateFunction(max, DateTime64(6, 'UTC')) MATERIALIZED now64(6),
  INDEX by_written written TYPE minmax GRANULARITY 1
) ENGINE = AggregatingMergeTree
ORDER BY (key, workspace)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- A fork copies its parent's turns and compactions, so the session cannot be part of the order.
CREATE TABLE IF NOT EXISTS session_event_facts (
  key String CODEC(ZSTD(1)),
  workspace LowCardinality(String),
  ts SimpleAggregateFunction(min, DateTime64(3, 'UTC')) CODEC(ZSTD(1)),
  host SimpleAggregateFunction(min, Tuple(UInt8, UInt64, String)) CODEC(ZSTD(1)),
  -- `turn`, `compaction`, `cost_summary` or `session_title`.
  kind LowCardinality(String),
  origin SimpleAggregateFunction(min, Tuple(UInt8, UInt64, String)) CODEC(ZSTD(1)),
  -- Of a turn or a compaction.
  duration_ms SimpleAggregateFunction(max, Nullable(UInt64)) CODEC(ZSTD(1)),

  agent_id SimpleAggregateFunction(max, String) CODEC(ZSTD(1)),
  trigger SimpleAggregateFunction(max, LowCardinality(String)),
  tokens_before SimpleAggregateFunction(max, Nullable(UInt64)) CODEC(ZSTD(1)),
  tokens_after SimpleAggregateFunction(max, Nullable(UInt64)) CODEC(ZSTD(1)),

  cost_usd SimpleAggregateFunction(max, Nullable(Float64)) CODEC(ZSTD(1)),
  has_unknown_model SimpleAggregateFunction(max, Bool),
  input_tokens SimpleAggregateFunction(max, Nullable(UInt64)) CODEC(ZSTD(1)),
  output_tokens SimpleAggregateFunction(max, Nullable(UInt64)) CODEC(ZSTD(1)),
  cache_read_tokens SimpleAggregateFunction(max, Nullable(UInt64)) CODEC(ZSTD(1)),
  cache_write_tokens SimpleAggregateFunction(max, Nullable(UInt64)) CODEC(ZSTD(1)),
  api_duration_ms SimpleAggregateFunction(max, Nullable(UInt64)) CODEC(ZSTD(1)),
  lines_added SimpleAggregateFunction(max, Nullable(UInt64)) CODEC(ZSTD(1)),
  lines_removed SimpleAggregateFunction(max, Nullable(UInt64)) CODEC(ZSTD(1)),

  title SimpleAggregateFunction(max, String) CODEC(ZSTD(1)),
  is_custom SimpleAggregateFunction(max, Bool),
  last_seen SimpleAggregateFunction(max, DateTime64(3, 'UTC')) CODEC(ZSTD(1)),
  written SimpleAggregateFunction(max, DateTime64(6, 'UTC')) MATERIALIZED now64(6),
  INDEX by_written written TYPE minmax GRANULARITY 1
) ENGINE = AggregatingMergeTree
ORDER BY (kind, key, workspace)
SETTINGS index_granularity = 1024,
  fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE TABLE IF NOT EXISTS timeline_facts (
  key String CODEC(ZSTD(1)),
  workspace LowCardinality(String),
  ts SimpleAggregateFunction(min, DateTime64(3, 'UTC')) CODEC(ZSTD(1)),
  host SimpleAggregateFunction(min, Tuple(UInt8, UInt64, String)) CODEC(ZSTD(1)),
  -- `session_mark` or `subagent`.
  kind LowCardinality(String),
  session_id String CODEC(ZSTD(1)),

  mark SimpleAggregateFunction(max, LowCardinality(String)),
  harness SimpleAggregateFunction(max, LowCardinality(String)),
  run_id SimpleAggregateFunction(max, String) CODEC(ZSTD(1)),

  seen_in SimpleAggregateFunction(max, LowCardinality(String)),
  agent_id SimpleAggregateFunction(max, String) CODEC(ZSTD(1)),
  -- How many times it had been sent back to work.
  stretch SimpleAggregateFunction(max, UInt32) CODEC(ZSTD(1)),
  agent_type SimpleAggregateFunction(max, LowCardinality(String)),
  parent SimpleAggregateFunction(max, String) CODEC(ZSTD(1)),
  call_id SimpleAggregateFunction(max, String) CODEC(ZSTD(1)),
  shape SimpleAggregateFunction(max, LowCardinality(String)),
  -- (lines described, whether it had finished): the report of the most lines decides.
  progress SimpleAggregateFunction(max, Tuple(UInt32, Bool)) CODEC(ZSTD(1)),
  last_seen SimpleAggregateFunction(max, DateTime64(3, 'UTC')) CODEC(ZSTD(1)),
  written SimpleAggregateFunction(max, DateTime64(6, 'UTC')) MATERIALIZED now64(6),
  INDEX by_written written TYPE minmax GRANULARITY 1
) ENGINE = AggregatingMergeTree
ORDER BY (kind, session_id, key, workspace)
SETTINGS index_granularity = 1024,
  fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE TABLE IF NOT EXISTS note_facts (
  key String CODEC(ZSTD(1)),
  workspace LowCardinality(String),
  ts SimpleAggregateFunction(min, DateTime64(3, 'UTC')) CODEC(ZSTD(1)),
  host SimpleAggregateFunction(min, Tuple(UInt8, UInt64, String)) CODEC(ZSTD(1)),
  session_id String CODEC(ZSTD(1)),
  run_id SimpleAggregateFunction(max, String) CODEC(ZSTD(1)),
  note_type SimpleAggregateFunction(max, LowCardinality(String)),
  issues SimpleAggregateFunction(max, Array(String)) CODEC(ZSTD(1)),
  size SimpleAggregateFunction(max, LowCardinality(String)),
  status SimpleAggregateFunction(max, LowCardinality(String)),
  phase SimpleAggregateFunction(max, LowCardinality(String)),
  wave SimpleAggregateFunction(max, Nullable(UInt32)),
  started_at SimpleAggregateFunction(max, Nullable(DateTime64(3, 'UTC'))),
  finished_at SimpleAggregateFunction(max, Nullable(DateTime64(3, 'UTC'))),
  overlap SimpleAggregateFunction(max, Array(String)) CODEC(ZSTD(1)),
  action SimpleAggregateFunction(max, LowCardinality(String)),
  written SimpleAggregateFunction(max, DateTime64(6, 'UTC')) MATERIALIZED now64(6),
  INDEX by_written written TYPE minmax GRANULARITY 1
) ENGINE = AggregatingMergeTree
ORDER BY (session_id, key, workspace)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- `key` is the run's id, and `ts` its start.
CREATE TABLE IF NOT EXISTS run_facts (
  key String CODEC(ZSTD(1)),
  workspace LowCardinality(String),
  ts SimpleAggregateFunction(min, DateTime64(3, 'UTC')) CODEC(ZSTD(1)),
  host SimpleAggregateFunction(min, Tuple(UInt8, UInt64, String)) CODEC(ZSTD(1)),
  last_seen SimpleAggregateFunction(max, DateTime64(3, 'UTC')) CODEC(ZSTD(1)),
  finished_at SimpleAggregateFunction(max, Nullable(DateTime64(3, 'UTC'))) CODEC(ZSTD(1)),
  exit_code SimpleAggregateFunction(max, Nullable(UInt8)),
  parent_run_id SimpleAggregateFunction(max, String) CODEC(ZSTD(1)),
  -- Each is (whether the run's own record says it, the value). Until then its calls speak for it.
  outcome SimpleAggregateFunction(max, Tuple(Bool, String)) CODEC(ZSTD(1)),
  agent SimpleAggregateFunction(max, Tuple(Bool, String)) CODEC(ZSTD(1)),
  task_type SimpleAggregateFunction(max, Tuple(Bool, String)) CODEC(ZSTD(1)),
  run_type SimpleAggregateFunction(max, Tuple(Bool, String)) CODEC(ZSTD(1)),
  ticket SimpleAggregateFunction(max, Tuple(Bool, String)) CODEC(ZSTD(1)),
  pr SimpleAggregateFunction(max, Tuple(Bool, String)) CODEC(ZSTD(1)),
  owner SimpleAggregateFunction(max, Tuple(Bool, String)) CODEC(ZSTD(1)),
  written SimpleAggregateFunction(max, DateTime64(6, 'UTC')) MATERIALIZED now64(6),
  INDEX by_written written TYPE minmax GRANULARITY 1
) ENGINE = AggregatingMergeTree
ORDER BY (key, workspace)
SETTINGS index_granularity = 1024,
  fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE TABLE IF NOT EXISTS machine_facts (
  key String CODEC(ZSTD(1)),
  workspace LowCardinality(String),
  ts SimpleAggregateFunction(min, DateTime64(3, 'UTC')) CODEC(ZSTD(1)),
  host SimpleAggregateFunction(min, Tuple(UInt8, UInt64, String)) CODEC(ZSTD(1)),
  -- `upload`, `heartbeat`, `refusal` or `skipped_lines`.
  kind LowCardinality(String),
  last_seen SimpleAggregateFunction(max, DateTime64(3, 'UTC')) CODEC(ZSTD(1)),
  -- Of an upload: 1 transcript, 2 telemetry.
  sources SimpleAggregateFunction(groupBitOr, UInt8),
  -- When the next heartbeat is due.
  due_at SimpleAggregateFunction(max, DateTime64(3, 'UTC')) CODEC(ZSTD(1)),
  -- Of a refusal or of skipped lines.
  reason SimpleAggregateFunction(max, LowCardinality(String)),
  file_id SimpleAggregateFunction(max, String) CODEC(ZSTD(1)),
  record_type SimpleAggregateFunction(max, LowCardinality(String)),
  lines SimpleAggregateFunction(max, UInt64) CODEC(ZSTD(1)),
  written SimpleAggregateFunction(max, DateTime64(6, 'UTC')) MATERIALIZED now64(6),
  INDEX by_written written TYPE minmax GRANULARITY 1
) ENGINE = AggregatingMergeTree
ORDER BY (kind, key, workspace)
SETTINGS index_granularity = 1024,
  fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- One row per alert and channel. Every column only rises, so several receivers can share them.
CREATE TABLE IF NOT EXISTS alert_facts (
  key String CODEC(ZSTD(1)),
  workspace LowCardinality(String),
  ts SimpleAggregateFunction(min, DateTime64(3, 'UTC')) CODEC(ZSTD(1)),
  host SimpleAggregateFunction(min, Tuple(UInt8, UInt64, String)) CODEC(ZSTD(1)),
  origin SimpleAggregateFunction(min, Tuple(UInt8, UInt64, String)) CODEC(ZSTD(1)),
  id SimpleAggregateFunction(max, String) CODEC(ZSTD(1)),
  channel SimpleAggregateFunction(max, LowCardinality(String)),
  rule SimpleAggregateFunction(max, LowCardinality(String)),
  rule_kind SimpleAggregateFunction(max, LowCardinality(String)),
  subject SimpleAggregateFunction(max, String) CODEC(ZSTD(1)),
  -- Counts the alerts of its rule and subject.
  number SimpleAggregateFunction(max, UInt32),
  level SimpleAggregateFunction(max, Nullable(Float64)),
  title SimpleAggregateFunction(max, String) CODEC(ZSTD(1)),
  text SimpleAggregateFunction(max, String) CODEC(ZSTD(1)),
  -- JSON.
  details SimpleAggregateFunction(max, String) CODEC(ZSTD(1)),
  attempts SimpleAggregateFunction(max, UInt32),
  -- When the next attempt is due if nothing is heard of the last.
  lease_ends_at SimpleAggregateFunction(max, DateTime64(3, 'UTC')),
  -- The last attempt that failed: (its number, when to try again, the error).
  failure SimpleAggregateFunction(max, Tuple(UInt32, DateTime64(3, 'UTC'), String)) CODEC(ZSTD(1)),
  delivered_at SimpleAggregateFunction(max, Nullable(DateTime64(3, 'UTC'))),
  written SimpleAggregateFunction(max, DateTime64(6, 'UTC')) MATERIALIZED now64(6),
  INDEX by_written written TYPE minmax GRANULARITY 1
) ENGINE = AggregatingMergeTree
ORDER BY (key, workspace)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- All of these were once rows of event_facts. That table stays, for what older backups, spool files
-- and receivers still put there: store/old_events.rs then runs the inserts below again. Only rows
-- that were marked beforehand are deleted, so none is lost that arrives in between.
ALTER TABLE event_facts ADD COLUMN IF NOT EXISTS taken_by SimpleAggregateFunction(min, UInt64);
ALTER TABLE event_facts UPDATE taken_by = 1 WHERE 1 SETTINGS mutations_sync = 1;

INSERT INTO limit_facts (key, workspace, ts, host, kind, origin, limit_name, reset_ms, is_manual, used_percentage)
SELECT key, workspace, ts, host, kind, origin,
  labels[if(kind = 'limit_hit', 'limit.kind', 'meter.window')],
  toInt64(numbers[if(kind = 'limit_hit', 'limit.resets_at_ms', 'meter.resets_at_ms')]),
  mapContains(numbers, 'limit.manual'), numbers['meter.used_percentage']
FROM event_facts
WHERE kind IN ('limit_hit', 'meter_reading');

INSERT INTO error_facts (key, workspace, ts, host, origin, sources, request_id, model, t_category, o_category, status_code, is_final)
SELECT key, workspace, ts, host, origin, sources, labels['request_id'], labels['model'],
  labels['error.category'], labels['telemetry.category'],
  if(mapContains(numbers, 'status_code'), toUInt16(numbers['status_code']), NULL), mapContains(numbers, 'final')
FROM event_facts
WHERE kind = 'api_error';

INSERT INTO session_event_facts (key, workspace, ts, host, kind, origin, duration_ms, agent_id, trigger, tokens_before, tokens_after,
  cost_usd, has_unknown_model, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, api_duration_ms,
  lines_added, lines_removed, title, is_custom, last_seen)
WITH CAST(numbers AS Map(String, Nullable(Float64))) AS known
SELECT key, workspace, ts, host, kind, origin, toUInt64(known['duration_ms']), labels['agent_id'], labels['trigger'],
  toUInt64(known['pre_tokens']), toUInt64(known['post_tokens']), known['cost_usd'], mapContains(numbers, 'has_unknown_model'),
  toUInt64(known['input_tokens']), toUInt64(known['output_tokens']), toUInt64(known['cache_read_tokens']),
  toUInt64(known['cache_creation_tokens']), toUInt64(known['api_duration_ms']), toUInt64(known['lines_added']),
  toUInt64(known['lines_removed']), labels['title'], mapContains(numbers, 'is_custom'),
  fromUnixTimestamp64Milli(toInt64(numbers['at_ms']), 'UTC')
FROM event_facts
WHERE kind IN ('turn', 'compaction', 'cost_summary', 'session_title');

INSERT INTO timeline_facts (key, workspace, ts, host, kind, session_id, mark, harness, run_id, seen_in, agent_id, stretch,
  agent_type, parent, call_id, shape, progress, last_seen)
SELECT key, workspace, ts, host, kind, origin.3, labels['mark'], labels['harness'], labels['run_id'], labels['seen_in'],
  labels['agent_id'], if(kind = 'subagent', toUInt32OrZero(splitByChar('/', key)[-1]), 0),
  labels['agent_type'], labels['parent'], labels['call_id'], labels['shape'],
  (toUInt32(intDiv(toUInt64(numbers['progress']), 2)), toBool(toUInt64(numbers['progress']) % 2)),
  fromUnixTimestamp64Milli(toInt64(numbers['at_ms']), 'UTC')
FROM event_facts
WHERE kind IN ('session_mark', 'subagent');

INSERT INTO note_facts (key, workspace, ts, host, session_id, run_id, note_type, issues, size, status, phase, wave,
  started_at, finished_at, overlap, action)
WITH CAST(numbers AS Map(String, Nullable(Float64))) AS known
SELECT key, workspace, ts, host, origin.3, labels['run_id'], labels['type'],
  arrayFilter(id -> id != '', splitByChar(',', labels['issues'])), labels['size'], labels['status'], labels['phase'],
  toUInt32(known['wave']), fromUnixTimestamp64Milli(toInt64(known['started_ms']), 'UTC'),
  fromUnixTimestamp64Milli(toInt64(known['finished_ms']), 'UTC'),
  arrayFilter(id -> id != '', splitByChar(',', labels['overlap'])), labels['action']
FROM event_facts
WHERE kind = 'note';

INSERT INTO run_facts (key, workspace, ts, host, last_seen, finished_at, exit_code, parent_run_id,
  outcome, agent, task_type, run_type, ticket, pr, owner)
WITH
  CAST(numbers AS Map(String, Nullable(Float64))) AS known,
  name -> if(labels[name] != '', (true, labels[name]), (false, labels['call.' || name])) AS dimension
SELECT key, workspace, ts, host, fromUnixTimestamp64Milli(toInt64(numbers['at_ms']), 'UTC'),
  fromUnixTimestamp64Milli(toInt64(known['finished_ms']), 'UTC'), toUInt8(known['exit_code']), labels['parent_run_id'],
  dimension('outcome'), dimension('agent'), dimension('task_type'), dimension('run_type'), dimension('ticket'),
  dimension('pr'), dimension('owner')
FROM event_facts
WHERE kind = 'run';

INSERT INTO machine_facts (key, workspace, ts, host, kind, last_seen, sources, due_at, reason, file_id, record_type, lines)
SELECT key, workspace, ts, host, kind, fromUnixTimestamp64Milli(toInt64(numbers['at_ms']), 'UTC'), if(kind = 'upload', sources, 0),
  fromUnixTimestamp64Milli(toInt64(numbers['due_ms']), 'UTC'), labels['reason'], labels['file.id'], labels['record_type'],
  toUInt64(numbers['lines'])
FROM event_facts
WHERE kind IN ('upload', 'heartbeat', 'refusal', 'skipped_lines');

INSERT INTO alert_facts (key, workspace, ts, host, origin, id, channel, rule, rule_kind, subject, number, level, title, text, details,
  attempts, lease_ends_at, failure, delivered_at)
WITH CAST(numbers AS Map(String, Nullable(Float64))) AS known
SELECT key, workspace, ts, host, origin, labels['id'], labels['channel'], labels['rule'], labels['kind'], labels['subject'],
  toUInt32(numbers['number']), known['level'], labels['title'], labels['text'], labels['details'], toUInt32(numbers['attempts']),
  fromUnixTimestamp64Milli(toInt64(numbers['lease_ms']), 'UTC'),
  (toUInt32(numbers['failed']), fromUnixTimestamp64Milli(toInt64(numbers['retry_ms']), 'UTC'), substring(labels['error'], 7)),
  fromUnixTimestamp64Milli(toInt64(known['delivered_ms']), 'UTC')
FROM event_facts
WHERE kind = 'alert';

ALTER TABLE event_facts DELETE WHERE taken_by = 1 SETTINGS mutations_sync = 1;
DROP VIEW IF EXISTS merged_events;
