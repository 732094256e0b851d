-- The calls that were resolved before their machine's binding last changed.
SELECT session_hash AS hash, toUInt32(toStartOfFifteenMinutes(min(time))) AS first, toUInt32(toStartOfFifteenMinutes(max(time))) AS last
FROM resolved_usage
WHERE grain = 'call' AND (workspace, machine) GLOBAL IN (
  SELECT workspace, machine FROM machine_enrolments WHERE written > {since:DateTime64(6, 'UTC')} AND written <= {until:DateTime64(6, 'UTC')})
GROUP BY session_hash
ORDER BY first
