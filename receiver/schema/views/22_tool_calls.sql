CREATE OR REPLACE VIEW tool_calls AS
SELECT
  CAST(ts AS DateTime64(3, 'UTC')) AS time,
  t.workspace AS workspace,
  t.session_id AS session_id,
  if(host.1 = 0 OR s.machine = '', host.3, s.machine) AS machine,
  s.project AS project,
  call_id,
  toString(tool) AS tool,
  CAST(agent_id AS String) AS agent_id,
  toString(decision) AS decision,
  toString(decided_by) AS decided_by,
  if(o_duration_ms >= 0, toUInt64(o_duration_ms), NULL) AS duration_ms,
  if(outcome = 0, NULL, toBool(outcome = 1)) AS success
FROM tool_facts AS t FINAL
LEFT ANY JOIN merged_sessions AS s ON t.workspace = s.workspace AND t.session_id = s.session_id;
