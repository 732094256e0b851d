-- Every insight is a row of (workspace, rule, subject, severity, evidence, value_usd, action) about
-- the last seven days. `severity` is `warning` where something is wrong or about to be, and
-- `notice` where something could be better. Each view reads its source once and derives all its
-- rules from that, as a list of (fires, rule, subject, severity, evidence, value, action).

-- Where the tokens went.
--
-- A call rebuilt the cache if it read back under half of the prompt before it in its thread, and
-- wrote the rest again. Short prompts are side requests, and belong to no thread.
CREATE OR REPLACE VIEW usage_insights ({{INSIGHT_COLUMNS}}) AS
WITH
  calls AS (
    SELECT
      workspace, session_id, project, canonical_model AS model, is_subagent, input_tokens, output_tokens,
      cache_read_tokens, cache_write_5m_tokens, cache_write_1h_tokens, prompt_tokens, value_usd, cache_write_usd,
      time >= now() - INTERVAL 7 DAY AS is_recent,
      lagInFrame(model) OVER thread != model AS is_switch,
      toInt64(time) - lagInFrame(toInt64(time)) OVER thread AS pause,
      lagInFrame(prompt_tokens) OVER thread AS cached_before
    FROM usage
    WHERE time >= now() - INTERVAL 14 DAY AND provider = 'anthropic'
    WINDOW thread AS (PARTITION BY cityHash64(workspace, session_id, agent_id, requests = 1 AND prompt_tokens >= 10000) ORDER BY time ROWS 1 PRECEDING)
  ),
  slices AS (
    WITH if(session_id != '' AND cached_before >= 10000 AND cache_read_tokens * 2 < cached_before,
      least(cache_write_5m_tokens + cache_write_1h_tokens, toUInt64(cached_before - cache_read_tokens)), 0) AS rebuilt
    SELECT
      toString(workspace) AS workspace, session_id, toString(model) AS model, is_recent,
      any(project) AS project,
      count() AS calls,
      ifNull(sum(value_usd), 0) AS usd,
      ifNull(sumIf(value_usd, is_subagent), 0) AS subagent_usd,
      sum(prompt_tokens) AS prompt,
      sum(input_tokens) AS input,
      sum(output_tokens) AS output,
      sum(cache_read_tokens) AS read,
      sum(cache_write_5m_tokens) AS write_5m,
      sum(cache_write_1h_tokens) AS write_1h,
      ifNotFinite(ifNull(sum(cache_write_usd), 0) / (write_5m + write_1h), 0) AS write_rate,
      countIf(rebuilt > 0 AND is_switch) AS switches,
      sumIf(rebuilt, is_switch) AS switch_tokens,
      countIf(rebuilt > 0 AND NOT is_switch AND pause >= 300) AS pauses,
      sumIf(rebuilt, NOT is_switch AND pause >= 300) AS pause_tokens
    FROM calls
    GROUP BY workspace, session_id, model, is_recent
  ),
  -- Today's rates per token, and the newest Sonnet's.
  (
    SELECT (groupArray(model), groupArray(rates), maxIf((model, rates), model LIKE 'claude-sonnet-%'))
    FROM (
      SELECT model, argMax([input, output, cache_read, cache_write_5m, cache_write_1h], valid_from) / 1e6 AS rates
      FROM prices
      WHERE valid_from <= now() AND model LIKE 'claude-%'
      GROUP BY model)
  ) AS book,
  sessions AS (
    WITH
      book.2[indexOf(book.1, model)][3] AS read_rate,
      greatest(0, write_rate - read_rate) AS rebuild_rate,
      model LIKE 'claude-opus-%' AND usd > 0 AS is_opus
    SELECT
      workspace, session_id, is_recent,
      max(project) AS session_project,
      sum(calls) AS session_calls,
      sum(usd) AS session_usd,
      sum(subagent_usd) AS s_subagent,
      sum(prompt) AS s_prompt,
      sum(read) AS s_read,
      -- What one more token read from the cache, and not written to it, would have saved.
      sum(rebuild_rate * (write_5m + write_1h)) AS s_write_premium,
      sum(write_5m + write_1h) AS s_written,
      sum(switches) AS s_switches,
      sum(switch_tokens * rebuild_rate) AS s_switch_usd,
      sum(pauses) AS s_pauses,
      sum(pause_tokens * rebuild_rate) AS s_pause_usd,
      sumIf(usd, is_opus) AS s_opus,
      sumIf(arrayDotProduct(arrayResize(book.3.2, 5), [input, output, read, write_5m, write_1h]), is_opus) AS s_repriced
    FROM slices
    GROUP BY workspace, session_id, is_recent
  ),
  weeks AS (
    SELECT
      workspace,
      sumIf(session_usd, is_recent) AS usd,
      sumIf(session_calls, is_recent) AS calls,
      sumIf(session_calls, NOT is_recent) AS calls_before,
      sumIf(s_prompt, is_recent) AS prompt,
      sumIf(s_read, is_recent) / prompt AS hit_rate,
      sumIf(s_read, NOT is_recent) / sumIf(s_prompt, NOT is_recent) AS hit_rate_before,
      ifNotFinite(sum(s_write_premium) / sum(s_written), 0) AS miss_rate_usd,
      sumIf(s_switches, is_recent) AS switches,
      sumIf(s_switch_usd, is_recent) AS switch_usd,
      sumIf(s_pauses, is_recent) AS pauses,
      sumIf(s_pause_usd, is_recent) AS pause_usd,
      sumIf(s_opus, is_recent) AS opus_usd,
      sumIf(s_repriced, is_recent) AS repriced_usd,
      sumIf(s_subagent, is_recent) AS subagent_usd,
      countIf(session_id != '') AS session_count,
      sumIf(session_usd, session_id != '') AS sessions_usd,
      groupArrayIf((session_usd, session_id, session_project), is_recent AND session_id != '' AND session_usd >= 20) AS large
    FROM sessions
    GROUP BY workspace
  )
SELECT workspace, found.2 AS rule, found.3 AS subject, found.4 AS severity, found.5 AS evidence, nullIf(found.6, 0) AS value_usd, found.7 AS action
FROM weeks
ARRAY JOIN arrayConcat(
  [
    (least(calls, calls_before) >= 50 AND hit_rate <= hit_rate_before - 0.1, 'cache_hit_rate', '', 'warning',
      format('The cache hit rate fell to {}%, from {}% the week before.', round(100 * hit_rate), round(100 * hit_rate_before)),
      (hit_rate_before - hit_rate) * prompt * miss_rate_usd,
      'Look for what changes the start of the prompt: MCP servers, tools or CLAUDE.md edited mid-session.'),
    (pause_usd >= greatest(2, 0.03 * usd), 'cache_rebuilds', 'idle gaps', 'notice',
      format('The cache expired during a pause and was rebuilt {}.', if(pauses = 1, 'once', concat(pauses, ' times'))),
      pause_usd,
      'Run /compact before a break, or /clear after one.'),
    (switch_usd >= greatest(2, 0.03 * usd), 'cache_rebuilds', 'model switches', 'notice',
      format('A change of model mid-session rebuilt the cache {}.', if(switches = 1, 'once', concat(switches, ' times'))),
      switch_usd,
      'Choose the model when a session starts, or give side work to a subagent.'),
    (opus_usd >= greatest(20, 0.7 * usd) AND repriced_usd BETWEEN 0.01 AND opus_usd - 1, 'opus_heavy', '', 'notice',
      format('Opus was {}% of the value, ${}. The same tokens on {} are worth ${}.',
        round(100 * opus_usd / usd), round(opus_usd), book.3.1, round(repriced_usd)),
      opus_usd - repriced_usd,
      'Use Sonnet for routine edits and for subagents, and keep Opus for the hard parts.'),
    (subagent_usd >= greatest(10, 0.4 * usd), 'subagent_share', '', 'notice',
      format('Subagents were {}% of the value.', round(100 * subagent_usd / usd)),
      subagent_usd,
      'Give subagents a cheaper model, and start fewer at once.')
  ],
  arrayMap(
    (s, others) -> (session_count >= 5 AND s.1 >= greatest(5 * others, 0.2 * usd), 'runaway_session', s.2, 'warning',
      format('One session{} was worth ${}, {}% of the week; the others averaged ${}.',
        if(s.3 = '', '', concat(' in ', s.3)), round(s.1), round(100 * s.1 / usd), toDecimalString(ifNotFinite(others, 0), 2)),
      s.1,
      concat('Look for a loop or an ever-growing context: tokenledger report session ', s.2)),
    large, arrayMap(s -> (sessions_usd - s.1) / (session_count - 1), large))) AS found
WHERE found.1;

-- Whether the ledger is whole and rightly priced.
CREATE OR REPLACE VIEW data_insights ({{INSIGHT_COLUMNS}}) AS
WITH
  totals AS (
    WITH time >= now() - INTERVAL 7 DAY AS is_recent, is_recent AND value_usd IS NOT NULL AND reported_usd IS NOT NULL AS compared
    SELECT
      toString(workspace) AS workspace,
      machine,
      toString(canonical_model) AS model,
      countIf(is_recent AND value_usd IS NULL) AS unpriced,
      countIf(compared) AS compared_calls,
      ifNull(sumIf(value_usd, compared), 0) AS our_usd,
      ifNull(sumIf(reported_usd, compared), 0) AS client_usd,
      maxIf(toInt64(time), in_otel AND sender = 'claude-code') AS last_telemetry,
      -- Telemetry follows a transcript by seconds.
      groupArraySortedIf(20)(-toInt64(time), in_transcript AND NOT in_otel AND requests = 1 AND time < now() - 300) AS newest_alone
    FROM usage
    WHERE time >= now() - INTERVAL 14 DAY
    GROUP BY workspace, machine, model
  ),
  subjects AS (
    SELECT
      workspace, subject.1 AS what, subject.2 AS name,
      sum(unpriced) AS unpriced_calls, sum(compared_calls) AS calls,
      sum(our_usd) AS ours, sum(client_usd) AS theirs, max(last_telemetry) AS telemetry_at,
      -arraySort(groupArrayArray(newest_alone))[20] AS alone_since
    FROM totals
    ARRAY JOIN [('model', model), ('machine', machine)] AS subject
    GROUP BY workspace, what, name
  )
SELECT workspace, found.2 AS rule, name AS subject, found.3 AS severity, found.4 AS evidence, nullIf(found.5, 0) AS value_usd, found.6 AS action
FROM subjects
ARRAY JOIN [
  (what = 'model' AND unpriced_calls > 0, 'unpriced_model', 'warning',
    format('{} has no known price, so {} in no dollar figure.', name, if(unpriced_calls = 1, 'one call is', concat(unpriced_calls, ' calls are'))),
    0.,
    'Add the model to prices.toml, or upgrade tokenledger.'),
  (what = 'model' AND calls >= 10 AND abs(ours - theirs) >= greatest(0.5, 0.05 * theirs), 'price_drift', 'warning',
    format('{} calls of {} are worth ${} here, and ${} by the client.', calls, name, toDecimalString(ours, 2), toDecimalString(theirs, 2)),
    abs(ours - theirs),
    'Check the published price, and correct prices.toml if it has changed.'),
  (what = 'machine' AND telemetry_at > 0 AND alone_since > telemetry_at, 'telemetry_stopped', 'warning',
    format('{} has sent no telemetry since {} UTC, though its transcripts go on.', name, formatDateTime(toDateTime(telemetry_at, 'UTC'), '%F %R')),
    0.,
    'Run tokenledger doctor there. Until then, its side requests and timings are missing.')] AS found
WHERE found.1
UNION ALL
SELECT
  workspace, 'silent_machine', machine, 'warning',
  format('The exporter on {} has not been heard from for {}.', machine, if(hours < 48, concat(floor(hours), ' hours'), concat(floor(hours / 24), ' days'))),
  NULL,
  'If the machine is in use, run tokenledger doctor there. Its usage waits in its transcripts.'
FROM quiet_machines
WHERE hours >= if(is_overdue, 24, 7 * 24)
UNION ALL
SELECT
  workspace, 'prompt_too_long', project, 'notice',
  format('A prompt was too long {} times{}.', count(), if(project = '', '', concat(' in ', project))),
  NULL,
  'Run /compact sooner, and keep large files and tool results out of the context.'
FROM errors
WHERE category = 'prompt_too_long' AND time >= now() - INTERVAL 7 DAY
GROUP BY workspace, project
HAVING count() >= 3;

-- How the limits press, and whether the plan suits the use.
-- A plan is judged on 30 days, once the ledger has 28 of them.
CREATE OR REPLACE VIEW plan_insights ({{INSIGHT_COLUMNS}}) AS
WITH
  ages AS (
    SELECT toString(workspace) AS workspace, intDiv(toInt64(now()) - toInt64(time), 86400) AS age, ifNull(sum(value_usd), 0) AS usd, countIf(value_usd IS NULL) AS unpriced, 0 AS hit, toInt64(0) AS known_days
    FROM plan_calls
    WHERE time >= now() - INTERVAL 30 DAY
    GROUP BY workspace, age
    UNION ALL
    SELECT workspace, intDiv(toInt64(now()) - toInt64(time), 86400), 0, 0, 1, 0
    FROM merged_hits
    WHERE time >= now() - INTERVAL 30 DAY AND kind != 'overage'
    UNION ALL
    SELECT workspace, 0, 0, 0, 0, intDiv(toInt64(now()) - toInt64(min(ts)), 86400)
    FROM session_facts
    GROUP BY workspace
  ),
  totals AS (
    SELECT
      workspace,
      sumIf(usd, age < 7) AS week_usd,
      sumIf(usd, age BETWEEN 7 AND 13) AS week_before_usd,
      sum(usd) AS month_usd,
      sum(unpriced) AS unpriced_calls,
      sumIf(hit, age < 7) AS week_hits,
      sumIf(hit, age BETWEEN 7 AND 13) AS week_before_hits,
      sum(hit) AS month_hits,
      greatest(max(age), max(known_days)) AS days
    FROM ages
    GROUP BY workspace
  )
SELECT t.workspace AS workspace, found.2 AS rule, '' AS subject, found.3 AS severity, found.4 AS evidence, nullIf(found.5, 0) AS value_usd, found.6 AS action
FROM (
  SELECT totals.*, totals.workspace AS workspace, ifNull(w.plan_price_usd, 0) AS price
  FROM totals
  LEFT ANY JOIN workspaces AS w ON totals.workspace = w.workspace
  WHERE w.kind != 'team'
) AS t
ARRAY JOIN [
  (days >= 13 AND week_before_usd >= 10 AND (week_usd >= 1.3 * week_before_usd OR week_hits > greatest(1, week_before_hits)), 'limit_pressure', 'warning',
    format('${} counted toward the limits, against ${} the week before. Limits hit: {}, against {}.',
      round(week_usd), round(week_before_usd), week_hits, week_before_hits),
    greatest(0, week_usd - week_before_usd),
    'See what is using it with tokenledger report limits, and spread heavy work over more blocks.'),
  (month_hits >= 8, 'plan_fit', 'notice',
    format('A limit was hit {} times in 30 days, on usage worth ${}.', month_hits, round(month_usd)),
    0.,
    'A larger plan, or extra usage, would stop the waiting.'),
  (days >= 28 AND month_hits = 0 AND unpriced_calls = 0 AND month_usd < 0.8 * price, 'plan_fit', 'notice',
    format('The last 30 days were worth ${} at API prices, and the plan costs ${}. No limit was hit.', round(month_usd), price),
    price - month_usd,
    'Unless much of your use is in chat, a smaller plan or an API key would cost less.')] AS found
WHERE found.1;

-- Limits that were hit with little tracked.
CREATE OR REPLACE VIEW hit_insights ({{INSIGHT_COLUMNS}}) AS
SELECT
  workspace, 'unseen_usage' AS rule, 'early hit' AS subject, 'warning' AS severity,
  format('The five-hour limit was hit on {} UTC with only ${} tracked; earlier hits seldom came below ${}.',
    formatDateTime(time, '%F at %R'), round(tracked_usd), round(ceiling_usd)) AS evidence,
  unseen_usd AS value_usd,
  'Something else used that window: chat, cloud sessions or a machine that is not enrolled.' AS action
FROM early_hits_between(since = now('UTC') - INTERVAL 7 DAY, until = now('UTC') + 1);

-- Use of the plan that no tracked request explains. The weekly meter also sees the five-hour
-- windows in which Claude Code never ran, so it is preferred.
CREATE OR REPLACE VIEW unseen_insights ({{INSIGHT_COLUMNS}}) AS
SELECT
  workspace, 'unseen_usage' AS rule, 'meter' AS subject, 'warning' AS severity,
  format('Tracked requests do not explain about {}% of the official meter\'s rise in the last four weeks.', round(100 * unseen_share)) AS evidence,
  unseen_usd AS value_usd,
  'Enrol every machine on this account. What remains is chat or cloud sessions.' AS action
FROM (SELECT workspace, fit.3 AS unseen_usd, fit.4 AS unseen_share FROM limit_evidence WHERE fit.1 = 'calibrated' ORDER BY `window` DESC LIMIT 1 BY workspace)
WHERE unseen_share >= 0.15;

CREATE OR REPLACE VIEW insights ({{INSIGHT_COLUMNS}}) AS
SELECT * FROM usage_insights
UNION ALL SELECT * FROM data_insights
UNION ALL SELECT * FROM plan_insights
UNION ALL SELECT * FROM hit_insights
UNION ALL SELECT * FROM unseen_insights;
