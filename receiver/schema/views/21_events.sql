-- Internal. One row per limit reached. Notices that name the same limit and reset time are one hit;
-- so are notices without a reset time that follow one another within five hours. A notice is
-- (time, session, claim on the machine, whether it was entered by hand).
--
-- All but `notices` comes from the key, `Unix milliseconds/kind/reset or 0`, which is the quickest
-- column to read.
CREATE OR REPLACE VIEW merged_hits AS
SELECT
  workspace,
  limit_kind AS kind,
  times[run[1]] AS hit_ms,
  times[run[-1]] AS last_ms,
  reset_ms,
  -- A reset that cannot end the five hours in which it was seen anchors no block.
  if(intDiv(reset_ms, 1000) - intDiv(hit_ms, 1000) BETWEEN -120 AND 18120, reset_ms, 0) AS anchor_ms,
  fromUnixTimestamp64Milli(hit_ms, 'UTC') AS time,
  arraySlice(sorted, run[1], length(run)) AS notices
FROM (
  WITH splitByChar('/', key) AS parts, toInt64OrZero(parts[1]) AS ms
  SELECT
    workspace, parts[2] AS limit_kind, toInt64OrZero(parts[3]) AS reset_ms, arraySort(groupArray(ms)) AS times,
    arraySort(groupArray((ms, origin.3, host, mapContains(numbers, 'limit.manual')))) AS sorted
  FROM event_facts FINAL
  PREWHERE kind = 'limit_hit'
  GROUP BY workspace, limit_kind, reset_ms
)
ARRAY JOIN arraySplit((nth, later) -> later > 0 AND reset_ms = 0, arrayEnumerate(times), arrayDifference(arrayFold(
  (starts, next) -> arrayPushBack(starts, if(next >= starts[-1] + 18000000, next, starts[-1])), times, emptyArrayInt64()))) AS run;

CREATE OR REPLACE VIEW limit_hits AS
WITH h.notices[1].3 AS claim
SELECT
  time,
  h.workspace AS workspace,
  kind,
  fromUnixTimestamp64Milli(nullIf(reset_ms, 0), 'UTC') AS resets_at,
  h.notices[1].2 AS session_id,
  if(claim.1 = 0 OR s.machine = '', claim.3, s.machine) AS machine,
  s.project AS project,
  toBool(arrayMin(h.notices.4)) AS manual,
  length(h.notices) AS notices
FROM merged_hits AS h
LEFT ANY JOIN merged_sessions AS s ON h.workspace = s.workspace AND h.notices[1].2 = s.session_id;

-- One row per failed attempt. After repeated overloads telemetry reports the last attempt with
-- no request id, so such a report yields to the transcript's of the same moment.
CREATE OR REPLACE VIEW errors AS
SELECT
  time,
  workspace,
  session_id,
  machine,
  project,
  labels['request_id'] AS request_id,
  labels['model'] AS model,
  if(labels['error.category'] != '', labels['error.category'], labels['telemetry.category']) AS category,
  toUInt16(numbers['status_code']) AS status_code,
  toBool(numbers['retried'] IS NOT NULL AND numbers['final'] IS NULL) AS retried,
  in_transcript,
  in_otel
FROM merged_events
WHERE kind = 'api_error'
  AND (in_transcript OR request_id != '' OR (workspace, session_id, toUInt32(time)) NOT IN (
    SELECT workspace, origin.3, toUInt32(toUInt32(ts) + arrayJoin([-2, -1, 0, 1, 2]))
    FROM event_facts FINAL
    WHERE kind = 'api_error' AND bitTest(sources, 0) AND mapContains(numbers, 'final')));

CREATE OR REPLACE VIEW compactions AS
SELECT
  time,
  workspace,
  session_id,
  machine,
  project,
  labels['agent_id'] AS agent_id,
  labels['trigger'] AS trigger,
  toUInt64(numbers['pre_tokens']) AS tokens_before,
  toUInt64(numbers['post_tokens']) AS tokens_after,
  toUInt64(numbers['duration_ms']) AS duration_ms
FROM merged_events
WHERE kind = 'compaction';

-- `time` is the end of the turn.
CREATE OR REPLACE VIEW turns AS
SELECT time, workspace, session_id, machine, project, toUInt64(numbers['duration_ms']) AS duration_ms
FROM merged_events
WHERE kind = 'turn';

-- The client's own running total for each session. A fork inherits its parent's total, so these
-- must never be added up.
CREATE OR REPLACE VIEW client_totals AS
SELECT
  time,
  workspace,
  session_id,
  numbers['cost_usd'] AS cost_usd,
  toBool(numbers['has_unknown_model'] IS NOT NULL) AS has_unknown_model,
  toUInt64(numbers['input_tokens']) AS input_tokens,
  toUInt64(numbers['output_tokens']) AS output_tokens,
  toUInt64(numbers['cache_read_tokens']) AS cache_read_tokens,
  toUInt64(numbers['cache_creation_tokens']) AS cache_write_tokens,
  toUInt64(numbers['api_duration_ms']) AS api_duration_ms,
  toUInt64(numbers['lines_added']) AS lines_added,
  toUInt64(numbers['lines_removed']) AS lines_removed
FROM merged_events
WHERE kind = 'cost_summary';

CREATE OR REPLACE VIEW session_titles AS
SELECT
  workspace,
  origin.3 AS session_id,
  argMax(labels['title'], (numbers['is_custom'], numbers['at_ms'], key)) AS title
FROM event_facts FINAL
WHERE kind = 'session_title'
GROUP BY workspace, session_id;

-- Transcript lines that the exporter did not understand, per file and cause.
CREATE OR REPLACE VIEW skipped_lines AS
SELECT
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  workspace,
  host.3 AS machine,
  labels['reason'] AS reason,
  labels['record_type'] AS record_type,
  toUInt64(numbers['lines']) AS lines
FROM event_facts FINAL
WHERE kind = 'skipped_lines'
-- Files whose ids were made with a shared salt are reported again under the machine's own.
QUALIFY startsWith(key, 'h-ffff') = max(startsWith(key, 'h-ffff')) OVER (PARTITION BY workspace, machine, reason, record_type);

-- When each machine's exporter (`transcript`) and client (`telemetry`) last sent anything, to the
-- minute, and when its exporter's last heartbeat was due to be followed by another. An
-- exporter is silent once it has missed three, counted from the receiver's clock as well as its own.
CREATE OR REPLACE VIEW uploads AS
SELECT
  workspace,
  host.3 AS machine,
  maxIfOrNull(fromUnixTimestamp64Milli(toInt64(numbers['at_ms']), 'UTC'), kind = 'upload' AND bitTest(sources, 0)) AS last_transcript_upload,
  maxIfOrNull(fromUnixTimestamp64Milli(toInt64(numbers['at_ms']), 'UTC'), kind = 'upload' AND bitTest(sources, 1)) AS last_telemetry_upload,
  maxIfOrNull(fromUnixTimestamp64Milli(toInt64(numbers['at_ms']), 'UTC'), kind = 'heartbeat') AS last_heartbeat,
  maxIfOrNull(fromUnixTimestamp64Milli(toInt64(numbers['due_ms']), 'UTC'), kind = 'heartbeat') AS next_heartbeat_due,
  toBool(dateDiff('second', greatest(last_heartbeat, last_transcript_upload), now('UTC'))
    > 3 * dateDiff('second', last_heartbeat, next_heartbeat_due)) AS is_silent
FROM event_facts FINAL
WHERE kind IN ('upload', 'heartbeat')
GROUP BY workspace, machine;
