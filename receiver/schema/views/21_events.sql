-- Internal. One row per limit reached. Notices that name the same limit and reset time are one hit;
-- so are notices without a reset time that follow one another within five hours. A notice is
-- (time, session, claim on the machine, whether it was entered by hand).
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
  WITH toUnixTimestamp64Milli(time) AS ms
  SELECT
    workspace, kind AS limit_kind, reset_ms, arraySort(groupArray(ms)) AS times,
    arraySort(groupArray((ms, session_id, (machine_rank, machine_received, machine), manual))) AS sorted
  FROM limit_notices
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
