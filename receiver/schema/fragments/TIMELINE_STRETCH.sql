-- Aggregates over TIMELINE_STRETCHES. A subagent's own transcript knows its span best; failing that,
-- it runs from the first sign of life to the last.
countIf(seen_in = 'transcript') > 0 AS has_own_lines,
if(has_own_lines, minIf(alive_from, seen_in = 'transcript'), min(alive_from)) AS hop_start,
if(has_own_lines, maxIf(alive_until, seen_in = 'transcript'), max(alive_until)) AS hop_end,
toBool(has_own_lines OR max(from_transcript)) AS hop_in_transcript;
