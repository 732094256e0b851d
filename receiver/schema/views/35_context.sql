-- What filled the context. ARCHITECTURE.md gives the method in words.
--
-- A thread's prompt is a fixed prefix and then a body, to which each request adds some parts. A
-- request's value is divided by place in the prompt, and that of the older body by size. So a part
-- is worth its first sending, and its size times the sum of the later requests' rates.

-- Internal. Each request of the chosen sessions, with the tools' results that it was the first to
-- send. Requests that were not chosen are here for what they added, and are worth nothing.
CREATE OR REPLACE VIEW context_steps_between AS
WITH
  (
    SELECT groupArray(session_id) FROM (
      SELECT session_id
      FROM ledger.rollups_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))})
      WHERE session_id != ''
      GROUP BY session_id
      ORDER BY sum(value_usd) DESC, session_id
      LIMIT toUInt32OrDefault({filters:Map(String, Array(String))}['dearest'][1], toUInt32(4294967295)))
  ) AS session_ids,
  calls AS (
    SELECT
      workspace, session_id, is_subagent, time, request_id, ordinal, canonical_model, query_source, mcp_server,
      output_tokens, least(thinking_tokens, output_tokens) AS thinking, prompt_offset_ms IS NOT NULL AS is_prompted,
      -- In their order in the prompt.
      [cache_read_tokens, cache_write_5m_tokens + cache_write_1h_tokens, input_tokens] AS bands,
      arraySum(bands) AS prompt,
      -- Its tools are asked for after this, though some agents stamp a request only once they have run.
      toUnixTimestamp64Milli(time) + least(ifNull(start_offset_ms, 0) + 1, 0) AS began_ms,
      requests != 1 OR match(agent_id, '^(aside_question|acompact|aprompt_suggestion)')
        OR NOT in_transcript AND NOT match(query_source, '^(repl_main_thread|sdk|agent:|compact$|$)') AS is_marked_side,
      -- A program's agents may share a session, and older telemetry names a subagent only by its type.
      cityHash64(workspace, session_id, agent_id, multiIf(
        sender = 'sdk', concat(agent, run_id), is_subagent AND agent_id = '', concat('/', subagent_type), '')) AS own_thread,
      is_chosen, is_priced, band_usd
    FROM (SELECT * FROM resolved_usage FINAL WHERE grain = 'call' AND is_live AND has(session_ids, session_id)) AS u
    LEFT ANY JOIN (
      SELECT workspace, day, request_id, ordinal, true AS is_chosen, value_usd IS NOT NULL AS is_priced,
        arrayMap(usd -> if(is_priced, ifNull(usd, 0), 0), [cache_read_usd, cache_write_usd, input_usd]) AS band_usd
      FROM ledger.rollups_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = mapUpdate({filters:Map(String, Array(String))}, map('grain', ['call'])))
      WHERE has(session_ids, session_id)
    ) AS chosen USING (workspace, day, request_id, ordinal)
    WHERE prompt > 0
  ),
  -- A transcript does not mark a side request, but the conversation goes on as if it had not been made.
  threaded AS (
    SELECT *,
      lagInFrame(prompt) OVER around AS before,
      leadInFrame(prompt) OVER around AS after,
      is_marked_side
        OR before > 0 AND after >= before AND (
          prompt < before / 2
          OR prompt NOT BETWEEN before AND after AND bands[1] < before / 2 AND leadInFrame(bands[1]) OVER around >= 0.95 * before)
        OR before = 0 AND prompt < after / 4 AND leadInFrame(canonical_model) OVER around != canonical_model AS is_side
    FROM calls
    WINDOW around AS (PARTITION BY own_thread, is_marked_side ORDER BY time, request_id, ordinal ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING)
  ),
  events AS (
    SELECT
      if(is_side, cityHash64(workspace, request_id, ordinal), own_thread) AS thread,
      began_ms AS ms,
      0 AS sort,
      (toUnixTimestamp64Milli(time), cityHash64(request_id), ordinal) AS tie,
      [CAST(
        (workspace, session_id, is_subagent, is_side, canonical_model, query_source = 'compact', mcp_server, is_prompted,
          output_tokens, thinking, prompt, bands, is_chosen, is_priced, arrayResize(band_usd, 3))
        AS Tuple(workspace String, session_id String, is_subagent Bool, is_side Bool, model String, is_compaction Bool,
          mcp_server String, is_prompted Bool, output Float64, thinking Float64, prompt Float64, bands Array(Float64),
          is_chosen Bool, is_priced Bool, band_usd Array(Float64)))] AS its_call,
      [] AS its_result
    FROM threaded
    UNION ALL
    -- As (tool, file, tokens by its size, whether it may be far larger). A skill, and a search for
    -- tools, bring in more than their results.
    WITH if(tool IN ('Skill', 'ToolSearch'), 0, coalesce(result_bytes, file_bytes, 0)) AS bytes
    SELECT cityHash64(workspace, session_id, agent_id, ''), toUnixTimestamp64Milli(time), 1, (0, 0, call_hash), [],
      [(tool, if(ifNull(success, true), file_id, ''), bytes / 4 + 1500 * result_images, bytes = 0 OR result_images > 0)]
    FROM merged_tool_calls
    WHERE has(session_ids, session_id)
    UNION ALL
    SELECT cityHash64(workspace, origin.3, CAST(agent_id AS String), ''), toUnixTimestamp64Milli(ts), 2, (0, 0, 0), [], []
    FROM session_event_facts FINAL
    WHERE kind = 'compaction' AND has(session_ids, origin.3)
  )
SELECT thread, step, anyIf(its_call, sort = 0)[1] AS call, arraySort(groupArrayArray(its_result)) AS results, max(sort) = 2 AS has_compaction
FROM (
  SELECT *, countIf(sort = 0) OVER (PARTITION BY thread ORDER BY ms, sort, tie ROWS UNBOUNDED PRECEDING) + (sort > 0) AS step
  FROM events)
GROUP BY thread, step
-- What no request has sent yet is nothing, but a compaction can be noted just after the last began.
HAVING min(sort) = 0 OR has_compaction
SETTINGS join_use_nulls = 0;

-- Internal. What each request kept of the body before it, and the parts that it added. A `span` runs
-- from one compaction to the next. A `cut` is a request within it that dropped some of the body, or
-- that another model counted anew.
CREATE OR REPLACE VIEW context_growth_between AS
WITH
  neighbours AS (
    SELECT thread, step, call, results,
      lagInFrame(call.prompt) OVER near AS before,
      lagInFrame(call.output) OVER near AS output,
      lagInFrame(call.thinking) OVER near AS thinking,
      lagInFrame(call.model) OVER near != call.model AS is_switch,
      -- Agents note a compaction before its own request, after it, or just after the next has begun.
      step = 1 OR call.prompt < before AND leadInFrame(call.prompt) OVER near NOT BETWEEN 1 AND 0.7 * call.prompt
        AND (max(has_compaction) OVER near OR lagInFrame(call.is_compaction) OVER near) AS is_start
    FROM ledger.context_steps_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))})
    WINDOW near AS (PARTITION BY thread ORDER BY step ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING)
  ),
  spans AS (
    SELECT *,
      countIf(is_start) OVER so_far AS span,
      call.is_chosen AND countIf(call.is_chosen) OVER so_far = 1 AS is_first_chosen,
      -- What a first prompt has beyond one that follows a compaction was not fixed.
      minIf(call.prompt, is_start) OVER (PARTITION BY thread ORDER BY step ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) AS prefix
    FROM neighbours
    WHERE call.prompt > 0
    WINDOW so_far AS (PARTITION BY thread ORDER BY step ROWS UNBOUNDED PRECEDING)
  ),
  growth AS (
    WITH
      greatest(call.prompt - prefix, 0) AS body,
      greatest(before - prefix, 0) AS body_before,
      greatest(call.bands[1] - prefix, 0) AS cached_body,
      arraySum(results.3) AS sized,
      output + sized AS expected,
      is_switch AND NOT is_start AND body_before > 0 AND abs(body - body_before - expected) < 0.35 * before AS is_recount
    SELECT thread, step, span, call, results, output, thinking, is_start, is_first_chosen, prefix, body_before, is_recount, sized,
      is_recount OR NOT is_start AND body < body_before - 0.01 * before AS is_cut,
      multiIf(is_start, body, is_cut, least(expected - if(empty(results) AND NOT is_recount, thinking, 0), greatest(body - cached_body, 0)), greatest(body - body_before, 0)) AS added,
      body - added AS kept,
      -- What came from the cache is as it was.
      least(cached_body, kept) AS intact
    FROM spans
  ),
  divided AS (
    SELECT *,
      -- Some models are not sent their thinking again.
      if(is_start, 0, least(added, greatest(output - thinking, least(output, added - 0.8 * sized)))) AS reply,
      if(is_start, 0, added - reply) AS rest,
      arrayCount(tokens -> tokens = 0, results.3) AS unsized,
      multiIf(
        has(results.4, 1), rest,
        call.is_prompted, least(rest, sized),
        -- Dense text has a token for every two bytes, and each result has a frame.
        least(rest, 2 * sized + 50 * length(results))) AS answered,
      if(unsized > 0, least(answered, sized), answered) AS for_sized
    FROM growth
  )
SELECT thread, step, span, call, is_first_chosen, prefix, is_cut, is_recount, body_before, added, kept, intact, empty(results) AS is_new_turn,
  -- As (kind, tool, file, tokens).
  arrayFilter(part -> part.4 > 0 OR part.1 = 'tool', arrayConcat(
    [('thinking', '', '', greatest(reply - (output - thinking), 0)), ('replies', '', '', least(reply, output - thinking))],
    arrayMap(it -> ('tool', it.1, it.2, if(it.3 > 0, for_sized * it.3 / sized, (answered - for_sized) / unsized)), if(step = 1, [], results)),
    [(if(is_start AND step > 1, 'summary', 'prompts'), '', '', added - reply - answered)])) AS parts
FROM divided;

-- Internal. Each span's parts, with their worth up to the next cut. The cuts divide it into stretches.
CREATE OR REPLACE VIEW context_spans_between AS
WITH
  -- Each amount is a pair of dollars and tokens.
  costs AS (
    WITH
      (length -> (
        arraySum((usd, band, end) -> if(band = 0, 0, usd * clamp(length - end + band, 0, band) / band), call.band_usd, call.bands, arrayCumSum(call.bands)),
        call.is_chosen * least(length, call.prompt))) AS cost_of_first,
      cost_of_first(prefix + kept) AS older_cost
    SELECT * EXCEPT is_cut,
      cost_of_first(prefix) AS prefix_cost,
      older_cost - prefix_cost AS kept_cost,
      cost_of_first(call.prompt) - older_cost AS added_cost,
      -- The work for a cut grows with the span, so only so many are followed. A loss that is not
      -- followed thins all parts alike.
      countIf(is_cut) OVER (PARTITION BY thread, span ORDER BY step ROWS UNBOUNDED PRECEDING) AS cuts,
      toUInt8(least(cuts, 100)) AS stretch
    FROM ledger.context_growth_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))})
  ),
  rates AS (
    SELECT *,
      row_number() OVER so_far = 1 AS opens_stretch,
      first_value(kept) OVER so_far + sum(added) OVER so_far - added AS held,
      kept_cost / greatest(held, 1e-9) AS rate
    FROM costs
    WINDOW so_far AS (PARTITION BY thread, span, stretch ORDER BY step ROWS UNBOUNDED PRECEDING)
  ),
  later AS (
    SELECT *,
      (sum(rate.1) OVER still_to_come, sum(rate.2) OVER still_to_come) AS later_rates,
      later_rates + added_cost / greatest(added, 1e-9) AS worth
    FROM rates
    -- From the end, since a frame that only grows is added up once.
    WINDOW still_to_come AS (PARTITION BY thread, span, stretch ORDER BY step DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
  )
SELECT
  any((call.workspace, call.session_id, call.is_subagent, call.is_side)) AS whose,
  max(call.is_chosen AND NOT call.is_priced) AS has_unpriced,
  sumIf(prefix, is_first_chosen) AS prefix_tokens,
  (sum(prefix_cost.1), sum(prefix_cost.2)) AS prefix_total,
  -- As (place, stretch, kind, tool, file, tokens, worth of a token, the server that the request names).
  arraySort(part -> part.1, groupArrayArray(arrayMap(
    (part, nth, server) -> ((step, nth), stretch, part.1, part.2, part.3, part.4, worth, server),
    parts, arrayEnumerate(parts),
    arrayWithConstant(length(parts), if(arrayCount(tool -> startsWith(tool, 'mcp'), parts.2) = 1, call.mcp_server, ''))))) AS all_parts,
  arraySort(groupArrayIf(CAST(
    (stretch, body_before, if(is_recount, 0, body_before - kept), kept, intact, is_new_turn, later_rates + rate)
    AS Tuple(stretch Float64, before Float64, lost Float64, kept Float64, intact Float64, is_new_turn Bool, worth Tuple(Float64, Float64))),
    opens_stretch AND stretch > 0)) AS all_cuts
FROM later
GROUP BY thread, span;

-- One row per session, kind of thread and source. A session's rows add up to its prompts.
CREATE OR REPLACE VIEW context_shares_between AS
WITH
  -- A cut takes from what is `loose`, beyond the intact: first the thinking if that explains it, and
  -- else the oldest results, as clearing does; then from all alike, which for a rewind is all that is
  -- left. The state is each part's tokens, dollars and tokens sent. A map over one element names a
  -- value, since an alias is planned anew at each use. A map over the parts is given numbers as
  -- arrays, since it would copy whatever it names for each part.
  followed AS (
    SELECT whose, has_unpriced, prefix_tokens, prefix_total, all_parts,
      arrayFold(
        (state, cut) -> arrayMap(has -> (has, state.2 + has * cut.worth.1, state.3 + has * cut.worth.2),
          arrayMap(had -> arrayMap(loose -> arrayMap(first -> arrayMap(
                spared -> had - loose + spared * ((cut.kept - cut.intact) / greatest(arraySum(spared), 1e-9)),
                [loose - arrayMap((size, left) -> clamp(left + size, 0, size), first, ones * cut.lost - arrayCumSum(first))])[1],
              [arrayMap((size, is_first) -> size * is_first, loose,
                if(cut.is_new_turn AND cut.lost <= 1.25 * dotProduct(loose, are_thinking), are_thinking, are_results))])[1],
            [arrayMap((size, beyond) -> clamp(beyond, 0, size), had, arrayCumSum(had) - ones * cut.intact)])[1],
          arrayMap(counted -> counted * (cut.before / greatest(arraySum(counted), 1e-9)),
            [state.1 + arrayMap((size, age) -> size * (age = 1), sizes, ones * cut.stretch - stretches)])))[1],
        all_cuts, (sizes * 0, sizes * 0, sizes * 0)) AS after_cuts
    FROM (
      SELECT *, all_parts.2 AS stretches, all_parts.6 AS sizes, arrayWithConstant(length(all_parts), 1) AS ones,
        arrayMap(kind -> kind = 'thinking', all_parts.3) AS are_thinking,
        arrayMap(kind -> kind = 'tool', all_parts.3) AS are_results
      FROM ledger.context_spans_between(since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, filters = {filters:Map(String, Array(String))}))
  ),
  -- As (kind, tool, file, tokens, dollars, tokens sent, is a repeat, server).
  shares AS (
    SELECT whose, has_unpriced, arrayJoin(arrayPushBack(
      arrayMap(
        (part, usd, sent, nth) -> (part.3, part.4, part.5, part.6, part.6 * part.7.1 + usd, part.6 * part.7.2 + sent, part.5 != '' AND nth > 1, part.8),
        all_parts, after_cuts.2, after_cuts.3, arrayEnumerateUniq(all_parts.5)),
      (if(whose.4, 'side', 'prefix'), '', '', prefix_tokens, prefix_total.1, prefix_total.2, false, ''))) AS share
    FROM followed
  )
SELECT
  whose.1 AS workspace,
  whose.2 AS session_id,
  whose.3 AS is_subagent,
  multiIf(share.1 = 'thinking', 'replies', tool = 'mcp' OR startsWith(tool, 'mcp__'), 'mcp_server', share.1) AS kind,
  -- Telemetry and strict privacy hide the server in a tool's name, but the next request may give it.
  if(kind = 'mcp_server', coalesce(nullIf(extract(tool, '^mcp__(.+?)__'), ''), share.8), tool) AS name,
  share.2 AS tool,
  share.3 AS file_id,
  countIf(share.1 = 'tool' OR share.1 IN ('prefix', 'side') AND share.4 > 0) AS calls,
  countIf(share.7) AS repeats,
  toUInt64(round(sum(share.4))) AS added_tokens,
  toUInt64(round(sum(share.6))) AS prompt_tokens,
  if(sum(share.5) <= 0 AND max(has_unpriced), NULL, sum(share.5)) AS value_usd,
  if(value_usd IS NULL, NULL, sumIf(share.5, share.7)) AS repeat_usd
FROM shares
WHERE share.6 > 0
GROUP BY workspace, session_id, is_subagent, kind, name, tool, file_id;
