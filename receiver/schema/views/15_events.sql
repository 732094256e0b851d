-- Every view that reads the tables of 0007_events.sql. A cast keeps a column's way of merging out of
-- the view's type.

-- Internal. A row that names no account has its session's, its machine's or else its workspace's.
-- In a team, a machine with no known account is one of its own. Codex's rows never get a Claude
-- account: they are left out until the resolve step has named theirs.
CREATE OR REPLACE VIEW merged_limits AS
WITH
  startsWith(f.account, 'c-') AS is_codex,
  multiIf(
    f.account NOT IN ('', 'c-'), CAST(f.account AS String),
    ifNull(payer_account, '') != '' OR NOT is_codex, ifNull(payer_account, ''),
    ifNull(payer_first_account, '')) AS id,
  multiIf(is_codex, concat('/', if(startsWith(id, 'c-'), id, 'c-'), '/', f.host.3), id != '', id, concat('/', f.host.3)) AS its_key
SELECT
  f.workspace AS workspace,
  coalesce(nullIf(own.account_name, ''), nullIf(id, ''),
    if(f.workspace IN (SELECT workspace FROM workspace_settings FINAL WHERE kind = 'team'), f.host.3, ifNull(usual.account_name, ''))) AS account,
  f.kind AS kind,
  f.ts AS time,
  CAST(f.limit_name AS String) AS limit_name,
  CAST(f.reset_ms AS Int64) AS reset_ms,
  CAST(f.used_percentage AS Float64) AS used_percentage,
  CAST(f.is_manual AS Bool) AS manual,
  f.origin.3 AS session_id,
  f.host.1 AS machine_rank,
  f.host.2 AS machine_received,
  f.host.3 AS machine,
  if(is_codex, 'codex', 'claude-code') AS sender
FROM (SELECT *, toUnixTimestamp64Milli(ts) AS ms FROM limit_facts FINAL) AS f
ASOF LEFT JOIN merged_payers ON f.workspace = payer_workspace AND f.origin.3 = payer_session AND f.ms >= payer_since
LEFT ANY JOIN account_keys AS own ON f.workspace = own.named_in AND its_key = own.account_key
LEFT ANY JOIN (SELECT * FROM account_keys WHERE account_key = '/') AS usual ON f.workspace = usual.named_in
WHERE NOT is_codex OR ifNull(own.account_name, '') != '';

-- Internal. One row per notice that a limit was reached. Several can be one hit.
CREATE OR REPLACE VIEW limit_notices AS
SELECT workspace, account, time, limit_name AS kind, reset_ms, session_id, machine_rank, machine_received, machine, manual
FROM merged_limits AS l
WHERE l.kind = 'limit_hit';

CREATE OR REPLACE VIEW merged_readings AS
SELECT time, workspace, machine, session_id, limit_name AS `window`, used_percentage, account, reset_ms, sender
FROM merged_limits
WHERE kind = 'meter_reading';

-- The account's official meter, as each session's status line or file saw it: one row per change, and
-- one every few minutes while the session works and the figure stands still.
CREATE OR REPLACE VIEW meter_readings AS
SELECT * EXCEPT (reset_ms, account, sender), fromUnixTimestamp64Milli(nullIf(reset_ms, 0), 'UTC') AS resets_at, account, sender
FROM merged_readings;

CREATE OR REPLACE VIEW meter_readings_between AS
SELECT *
FROM meter_readings
WHERE time >= {since:DateTime64(3, 'UTC')} AND time < {until:DateTime64(3, 'UTC')};

-- Internal. One row per failed attempt. After repeated overloads telemetry reports the last attempt
-- with no request id, so such a report yields to the transcript's of the same moment.
CREATE OR REPLACE VIEW failed_attempts AS
SELECT
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  workspace,
  its_session AS session_id,
  host,
  CAST(f.request_id AS String) AS request_id,
  CAST(f.model AS String) AS model,
  CAST(if(t_category != '', t_category, o_category) AS String) AS category,
  CAST(f.status_code AS Nullable(UInt16)) AS status_code,
  toBool(NOT is_final) AS retried,
  toBool(bitTest(sources, 0)) AS in_transcript,
  toBool(bitTest(sources, 1)) AS in_otel
FROM merged_errors AS f
WHERE in_transcript OR request_id != '' OR (workspace, session_id, toUInt32(time)) GLOBAL NOT IN (
  SELECT workspace, origin.3, toUInt32(toUInt32(ts) + arrayJoin([-2, -1, 0, 1, 2]))
  FROM error_facts FINAL
  WHERE bitTest(sources, 0) AND is_final);

CREATE OR REPLACE VIEW errors AS
SELECT
  time,
  f.workspace AS workspace,
  f.session_id AS session_id,
  if(host.1 = 0 OR ifNull(s.machine, '') = '', host.3, ifNull(s.machine, '')) AS machine,
  ifNull(s.project, '') AS project,
  request_id, model, category, status_code, retried, in_transcript, in_otel,
  ifNull(o.owner, '') AS owner,
  ifNull(o.team, '') AS team
FROM failed_attempts AS f
LEFT ANY JOIN session_owners AS o ON f.workspace = owned_in AND f.session_id = owned_session
LEFT ANY JOIN (
  SELECT workspace, session_id, machine, project FROM merged_sessions
  WHERE session_id GLOBAL IN (SELECT its_session FROM merged_errors)
) AS s ON f.workspace = s.workspace AND f.session_id = s.session_id;

CREATE OR REPLACE VIEW merged_compactions AS
SELECT
  workspace,
  origin.3 AS session_id,
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  CAST(f.trigger AS String) AS trigger,
  CAST(f.duration_ms AS Nullable(UInt64)) AS duration_ms
FROM session_event_facts AS f FINAL
WHERE kind = 'compaction';

CREATE OR REPLACE VIEW compactions AS
SELECT
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  f.workspace AS workspace,
  origin.3 AS session_id,
  if(host.1 = 0 OR ifNull(s.machine, '') = '', host.3, ifNull(s.machine, '')) AS machine,
  ifNull(s.project, '') AS project,
  CAST(f.agent_id AS String) AS agent_id,
  CAST(f.trigger AS String) AS trigger,
  CAST(f.tokens_before AS Nullable(UInt64)) AS tokens_before,
  CAST(f.tokens_after AS Nullable(UInt64)) AS tokens_after,
  CAST(f.duration_ms AS Nullable(UInt64)) AS duration_ms
FROM session_event_facts AS f FINAL
LEFT ANY JOIN (
  SELECT workspace, session_id, machine, project FROM merged_sessions
  WHERE session_id GLOBAL IN (SELECT origin.3 FROM session_event_facts WHERE kind = 'compaction')
) AS s ON f.workspace = s.workspace AND origin.3 = s.session_id
WHERE kind = 'compaction';

-- `time` is the end of the turn. Nearly every session has turns, so none is left out of the join.
CREATE OR REPLACE VIEW turns AS
SELECT
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  f.workspace AS workspace,
  origin.3 AS session_id,
  if(host.1 = 0 OR ifNull(s.machine, '') = '', host.3, ifNull(s.machine, '')) AS machine,
  ifNull(s.project, '') AS project,
  CAST(f.duration_ms AS Nullable(UInt64)) AS duration_ms
FROM session_event_facts AS f FINAL
LEFT ANY JOIN merged_sessions AS s ON f.workspace = s.workspace AND origin.3 = s.session_id
WHERE kind = 'turn';

-- The client's own running total for each session. A fork inherits its parent's total, so these
-- must never be added up.
CREATE OR REPLACE VIEW client_totals AS
SELECT
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  workspace,
  origin.3 AS session_id,
  CAST(f.cost_usd AS Nullable(Float64)) AS cost_usd,
  CAST(f.has_unknown_model AS Bool) AS has_unknown_model,
  CAST(f.input_tokens AS Nullable(UInt64)) AS input_tokens,
  CAST(f.output_tokens AS Nullable(UInt64)) AS output_tokens,
  CAST(f.cache_read_tokens AS Nullable(UInt64)) AS cache_read_tokens,
  CAST(f.cache_write_tokens AS Nullable(UInt64)) AS cache_write_tokens,
  CAST(f.api_duration_ms AS Nullable(UInt64)) AS api_duration_ms,
  CAST(f.lines_added AS Nullable(UInt64)) AS lines_added,
  CAST(f.lines_removed AS Nullable(UInt64)) AS lines_removed
FROM session_event_facts AS f FINAL
WHERE kind = 'cost_summary';

CREATE OR REPLACE VIEW session_titles AS
SELECT workspace, origin.3 AS session_id, argMax(CAST(f.title AS String), (is_custom, last_seen, key)) AS title
FROM session_event_facts AS f FINAL
WHERE kind = 'session_title'
GROUP BY workspace, session_id;

-- One row per stretch of a subagent's work and place where it was seen. Neither its run nor its
-- harness is reported, so those are empty.
CREATE OR REPLACE VIEW merged_subagents AS
SELECT
  workspace,
  session_id,
  CAST(f.run_id AS String) AS run_id,
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  host.3 AS machine,
  CAST(f.agent_id AS String) AS agent_id,
  CAST(f.stretch AS UInt32) AS stretch,
  CAST(f.seen_in AS String) AS seen_in,
  CAST(f.agent_type AS String) AS agent_type,
  CAST(f.parent AS String) AS parent,
  CAST(f.shape AS String) AS shape,
  CAST(f.call_id AS String) AS call_id,
  CAST(f.harness AS String) AS harness,
  CAST(f.last_seen AS DateTime64(3, 'UTC')) AS last_seen,
  progress.2 AS is_finished
FROM timeline_facts AS f FINAL
WHERE kind = 'subagent';

CREATE OR REPLACE VIEW merged_session_marks AS
SELECT
  workspace,
  session_id,
  CAST(f.run_id AS String) AS run_id,
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  host.3 AS machine,
  CAST(f.mark AS String) AS mark,
  CAST(f.harness AS String) AS harness
FROM timeline_facts AS f FINAL
WHERE kind = 'session_mark';

-- What an orchestrator said with `tokenledger note`.
CREATE OR REPLACE VIEW notes AS
SELECT
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  workspace,
  session_id,
  CAST(f.run_id AS String) AS run_id,
  host.3 AS machine,
  CAST(note_type AS String) AS type,
  CAST(f.issues AS Array(String)) AS issues,
  CAST(f.size AS String) AS size,
  CAST(f.status AS String) AS status,
  CAST(f.phase AS String) AS phase,
  CAST(f.wave AS Nullable(UInt32)) AS wave,
  CAST(f.started_at AS Nullable(DateTime64(3, 'UTC'))) AS started_at,
  CAST(f.finished_at AS Nullable(DateTime64(3, 'UTC'))) AS finished_at,
  CAST(f.overlap AS Array(String)) AS overlap,
  CAST(f.action AS String) AS action
FROM note_facts AS f FINAL;

-- One row per run. A run has no session or harness of its own: its calls do.
CREATE OR REPLACE VIEW merged_runs AS
SELECT
  workspace,
  key AS run_id,
  CAST(f.parent_run_id AS String) AS parent_run_id,
  CAST(ts AS DateTime64(3, 'UTC')) AS started,
  CAST(finished_at AS Nullable(DateTime64(3, 'UTC'))) AS finished,
  f.outcome.2 AS outcome,
  CAST(f.exit_code AS Nullable(UInt8)) AS exit_code,
  f.agent.2 AS agent,
  f.task_type.2 AS task_type,
  f.run_type.2 AS run_type,
  f.ticket.2 AS ticket,
  f.pr.2 AS pr,
  f.owner.2 AS owner,
  host.3 AS machine
FROM run_facts AS f FINAL;

-- Transcript lines that the exporter did not understand, per file and cause.
CREATE OR REPLACE VIEW skipped_lines AS
SELECT
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  workspace,
  host.3 AS machine,
  CAST(f.reason AS String) AS reason,
  CAST(f.record_type AS String) AS record_type,
  CAST(f.lines AS UInt64) AS lines
FROM machine_facts AS f FINAL
WHERE kind = 'skipped_lines'
  -- schema.rs writes these out.
  AND record_type NOT IN (ROUTINE_TYPES)
-- Files whose ids were made with a shared salt are reported again under the machine's own.
QUALIFY startsWith(file_id, 'h-ffff') = max(startsWith(file_id, 'h-ffff')) OVER (PARTITION BY workspace, machine, reason, record_type);

-- Custom attributes that were not stored with their call: one row per call and reason.
CREATE OR REPLACE VIEW dropped_attributes AS
SELECT
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  workspace,
  host.3 AS machine,
  CAST(f.reason AS String) AS reason,
  CAST(f.lines AS UInt64) AS attributes,
  transform(reason, ['invalid_key', 'too_many_on_call', 'too_many_in_upload', 'private_name'], [
    'A key may have up to 64 bytes of letters, digits and _-.:',
    'A call keeps 32 custom attributes.',
    'One upload may hold 256 different keys. Put what varies in the value.',
    'A name such as api_key or prompt suggests a secret or content. If it holds neither, write it as tokenledger.attr.NAME.'],
    '') AS remedy
FROM machine_facts AS f FINAL
WHERE kind = 'dropped_attributes';

-- When each machine's exporter (`transcript`) and client (`telemetry`) last sent anything, to the
-- minute, and when its exporter's last heartbeat was due to be followed by another. An
-- exporter is silent once it has missed three, counted from the receiver's clock as well as its own.
CREATE OR REPLACE VIEW uploads AS
WITH CAST(last_seen AS DateTime64(3, 'UTC')) AS seen
SELECT
  workspace,
  host.3 AS machine,
  maxIfOrNull(seen, kind = 'upload' AND bitTest(sources, 0)) AS last_transcript_upload,
  maxIfOrNull(seen, kind = 'upload' AND bitTest(sources, 1)) AS last_telemetry_upload,
  maxIfOrNull(seen, kind = 'heartbeat') AS last_heartbeat,
  maxIfOrNull(CAST(due_at AS DateTime64(3, 'UTC')), kind = 'heartbeat') AS next_heartbeat_due,
  toBool(dateDiff('second', greatest(last_heartbeat, last_transcript_upload), now('UTC'))
    > 3 * dateDiff('second', last_heartbeat, next_heartbeat_due)) AS is_silent
FROM machine_facts FINAL
WHERE kind IN ('upload', 'heartbeat')
GROUP BY workspace, machine;

-- Internal. When each machine's exporter was last heard from, and whether it has missed its
-- heartbeats. One that has been gone for 30 days is taken to be retired.
CREATE OR REPLACE VIEW quiet_machines AS
SELECT
  workspace,
  machine,
  assumeNotNull(greatest(last_heartbeat, last_transcript_upload)) AS last_heard,
  (toInt64(now()) - toInt64(last_heard)) / 3600 AS hours,
  toBool(ifNull(is_silent, false)) AS is_overdue
FROM uploads
WHERE last_transcript_upload IS NOT NULL AND hours < 30 * 24;

-- Uploads turned away for coming from the wrong Claude account: one row per machine, reason
-- (`other_account` or `email_not_listed`) and hour, from its first refusal to its last.
CREATE OR REPLACE VIEW refusals AS
SELECT
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  CAST(last_seen AS DateTime64(3, 'UTC')) AS last_time,
  workspace,
  host.3 AS machine,
  CAST(f.reason AS String) AS reason
FROM machine_facts AS f FINAL
WHERE kind = 'refusal';

-- Internal. A row with no channel is the progress of an alert that has been deleted.
CREATE OR REPLACE VIEW alert_log AS
SELECT
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  workspace,
  CAST(f.id AS String) AS id,
  CAST(f.rule AS String) AS rule,
  CAST(rule_kind AS String) AS kind,
  CAST(f.subject AS String) AS subject,
  CAST(f.title AS String) AS title,
  CAST(f.text AS String) AS text,
  CAST(f.details AS String) AS details,
  CAST(f.channel AS String) AS channel,
  multiIf(delivered_at IS NOT NULL, 'delivered', time < now() - INTERVAL 1 DAY, 'abandoned', 'waiting') AS state,
  CAST(f.attempts AS UInt32) AS attempts,
  CAST(f.delivered_at AS Nullable(DateTime64(3, 'UTC'))) AS delivered_at,
  if(delivered_at IS NULL, failure.3, '') AS error,
  CAST(f.number AS UInt32) AS number,
  CAST(ifNull(f.level, 0) AS Float64) AS level,
  toUnixTimestamp64Milli(if(failure.1 = attempts, failure.2, lease_ends_at)) AS due_ms
FROM alert_facts AS f FINAL
WHERE channel != '';

-- One row per alert or digest and channel.
CREATE OR REPLACE VIEW alerts AS
SELECT * EXCEPT (number, level, due_ms) FROM alert_log;
