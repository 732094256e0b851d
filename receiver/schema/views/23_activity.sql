-- The client's activity counters as increments, whether they were sent as deltas or as running
-- totals. Summing `value` over any rows is right.
CREATE OR REPLACE VIEW activity AS
SELECT
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  m.workspace AS workspace,
  if(transcript_id = '', CAST(m.session_id AS String), transcript_id) AS session_id,
  if(host.1 = 0 OR s.machine = '', host.3, s.machine) AS machine,
  s.project AS project,
  metric,
  toString(type) AS type,
  toString(tool) AS tool,
  toString(language) AS language,
  increment AS value,
  owner,
  team
FROM (
  SELECT ts, workspace, session_id, host, metric, type, tool, language, toFloat64(value) AS increment
  FROM metric_facts FINAL
  WHERE NOT cumulative
  UNION ALL
  -- A total that fell has started again.
  SELECT ts, workspace, session_id, host, metric, type, tool, language, if(total >= before, total - before, total)
  FROM (
    SELECT *, toFloat64(value) AS total, lagInFrame(total) OVER (
      PARTITION BY workspace, metric, series, start_ms ORDER BY ts ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) AS before
    FROM metric_facts FINAL
    WHERE cumulative
  )
) AS m
LEFT ANY JOIN resumed_sessions ON m.workspace = resumed_in AND CAST(m.session_id AS String) = telemetry_id
LEFT ANY JOIN merged_sessions AS s
  ON m.workspace = s.workspace AND if(transcript_id = '', CAST(m.session_id AS String), transcript_id) = s.session_id
LEFT ANY JOIN session_owners ON m.workspace = owned_in AND if(transcript_id = '', CAST(m.session_id AS String), transcript_id) = owned_session
WHERE increment != 0
SETTINGS join_use_nulls = 0;
