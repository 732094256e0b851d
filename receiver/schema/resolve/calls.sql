-- The merge rules: writes the calls of some requests to resolved_usage. What it reads there only
-- chooses rows and never changes one, so it is safe to repeat.
--
-- Calls that had no request id share a row of request_facts when their prompts were the same size.
-- They are unfolded here, and the two sources' calls are paired in order of output.
INSERT INTO resolved_usage (
  grain, workspace, time, day, request_id, ordinal, version, is_live, session_id, machine, project, branch, model,
  canonical_model, price_class, is_fast, in_transcript, in_otel, effort, query_source, is_subagent, subagent_type, skill,
  plugin, mcp_server, sender, provider, billing, account, is_on_plan, agent, task_type, run_type, ticket, pr, owner, call_outcome,
  run_id, parent_run_id, attributes, earlier_workspaces, earlier_machines, calls, requests, input_tokens, output_tokens,
  cache_read_tokens, cache_write_5m_tokens, cache_write_1h_tokens, thinking_tokens, audio_input_tokens,
  audio_output_tokens, image_output_tokens, web_searches, web_fetches, reported_nanos, durations_ms, ttfts_ms,
  peak_prompt_tokens, token_details, start_offset_ms, end_offset_ms, prompt_offset_ms, agent_id, iteration_kind,
  stop_reason, status, region, service_tier, entry_point, client_version, cache_miss_cause, session_hash,
  discount, person, team)
WITH
  -- Joining all sessions would take seconds for each pass of a large ledger.
  its_sessions AS (WITH pending AS ($PENDING) SELECT * FROM ($SESSIONS)),
  arraySlice(claims, 1, greatest(0, toInt64(indexOf(claims.3, r.workspace)) - 1)) AS earlier,
  if(o, o_attribution, s.first_attribution) AS attribution,
  attribution.2 AS dimensions,
  if(t AND (t_detail.6 != '' OR t_sender = ''), t_detail.6, dimensions['service_tier']) AS tier,
  -- Anthropic's priority tier is paid for in advance, and is not its fast mode.
  multiIf(r.has_fast_id, 1, tier = 'priority', NOT startsWith(canonical_model, 'claude'), tier IN ('flex', 'batch'), 4, 0) AS tier_bits,
  bitOr(if(t, t_counts.8, o_counts.6), tier_bits) AS pricing,
  extract(replaceRegexpOne(lower(r.model), 'us-gov-\\w+-\\d/', 'us-gov.'), '(?:^|/)(us-gov|us|eu|apac|jp|au|ca|in)\\.anthropic\\.') AS endpoint,
  (
    SELECT arraySort(groupArray((place, share, for_provider, for_workspace, for_models, first_day, last_day)))
    FROM price_discounts FINAL WHERE is_live
  ) AS discounts,
  -- Older telemetry does not tell the two kinds of cache write apart.
  greatest(o_counts.3, least(t * t_counts.6, o_counts.3 + o_counts.4)) AS hours_writes,
  t AND t_origin.4 != '' AS has_own_project,
  if(has_own_project, t_origin.4, dimensions['project']) AS own_project,
  if(s.machine != '' AND host.1 > 0, s.machine, host.3) AS its_machine,
  toUnixTimestamp64Milli(time) AS ms,
  -- Who paid. Claude's ids say so, but a gateway's alias, which has no version, says nothing.
  multiIf(
    match(canonical_model, 'claude|^(opus|sonnet|haiku|fable|mythos)'), 'anthropic',
    match(canonical_model, '^(gpt|o[0-9]|codex|chatgpt)'), 'openai',
    match(canonical_model, '^gem(ini|ma)'), 'gcp.gemini',
    startsWith(canonical_model, 'deepseek'), 'deepseek',
    startsWith(canonical_model, 'grok'), 'x_ai',
    startsWith(canonical_model, 'glm'), 'zai',
    match(canonical_model, '^(kimi|moonshot)'), 'moonshot_ai',
    match(canonical_model, '^(qwen|qwq)'), 'alibaba',
    match(canonical_model, '[0-9]|(stral|xtral|llama|minimax|nemotron|doubao|hunyuan|longcat|sonar|command|coder)'), 'other',
    'anthropic') AS vendor,
  r.workspace IN (SELECT workspace FROM workspace_settings FINAL WHERE kind = 'team') AS is_team,
  o AND o_account NOT IN ('', '-') AS is_signed_in,
  o AND o_account = '-' AS is_signed_out,
  arrayLast(
    it -> ms >= it.2 AND ms < it.3 AND (it.4 = '' OR it.4 = its_machine) AND (it.5 = '' OR it.5 = r.session_id),
    corrections).6 AS corrected_billing,
  multiIf(
    corrected_billing != '', corrected_billing,
    -- Only a plan has the limits that Codex writes in its files. Its telemetry may not say how it signed in.
    sender = 'codex' AND payer_billing = 'subscription', 'subscription',
    -- Copilot's telemetry does not say when it used a key of the user's own.
    t_sender = 'copilot' AND t_provider NOT IN ('', 'github-copilot'), 'metered',
    dimensions['billing'] != '', dimensions['billing'],
    t_sender != '', if(payer_billing = 'subscription' OR provider = 'github-copilot', 'subscription', 'metered'),
    -- Routers and resellers put a name before the model's.
    provider != 'anthropic' OR match(r.model, '[/,]|(?i)^(databricks|snowflake|copilot|kiro|antigravity|openrouter)'), 'metered',
    -- A transcript does not mark a return to a route that it has used before.
    has_both_routes AND bitTest(s.plan_signs, 0) AND (is_signed_in OR is_signed_out), if(is_signed_in, 'subscription', 'metered'),
    payer_billing != '', payer_billing,
    bitTest(s.plan_signs, 1), 'subscription',
    -- That telemetry names no account tells only where it is known to name them.
    is_signed_out AND has_signed_in_telemetry, 'metered',
    is_team, if(is_signed_in OR bitTest(s.plan_signs, 0), 'subscription', 'metered'),
    {billing:String}) AS paid_by,
  sender = 'codex' AS is_codex,
  multiIf(is_signed_in, toString(o_account), payer_account != '', payer_account, s.first_account) AS named_id,
  -- A program that runs inside the other agent's session does not get that one's account.
  multiIf(startsWith(named_id, 'c-') = is_codex, named_id, is_codex, 'c-', '') AS account_id,
  multiIf(
    account_name != '', account_name, is_codex, usual_codex_account,
    account_id != '', account_id, is_team, its_machine, usual_account) AS its_account,
  paid_by = 'subscription' AND if(is_codex, its_account != '', provider = 'anthropic' AND sender IN ('claude-code', 'sdk')) AS has_plan,
  -- One that was under way when the plan ran out is still the plan's. A transcript's start is that of
  -- the line before, which can be long past.
  ms + greatest(ifNull(start_offset_ms, -30000), -300000) AS start_ms,
  has_plan AND corrected_billing = ''
    AND arrayExists(it -> start_ms > it.2 AND ms < it.3 AND position(canonical_model, it.1) > 0, used_up) AS is_beyond_plan,
  greatest(t_to_end_ms, 0) AS last_line_ms,
  -- Whose it is. Only the request's own telemetry can show that a session changed hands.
  if(is_signed_in, arrayFirst(pair -> endsWith(pair, toString(o_account)), s.signed_in), '') AS own_sign_in,
  splitByChar('/', if(own_sign_in != '', own_sign_in, arrayFirst(pair -> pair != '/', s.signed_in)))[1] AS session_person,
  arrayLast(it -> it.1 <= ms, enrolled.people).2 AS bound_person,
  own_sign_in = '' AND s.signed_in[1] = '/' AND bound_person != '' AS is_machines,
  multiIf(
    NOT is_team, '',
    session_person != '' AND NOT is_machines, session_person,
    linked_person != '' AND NOT is_machines, linked_person,
    named.person != '', named.person,
    bound_person) AS its_person
SELECT
  'call',
  r.workspace,
  time,
  day,
  request_id,
  iteration * 4294967296 + nth,
  {version:UInt64},
  is_call AND is_in_place,
  r.session_id,
  its_machine,
  multiIf(s.project != '', s.project, project_name != '', project_name, own_project),
  if(has_own_project, t_origin.5, s.branch) AS own_branch,
  r.model,
  canonical_model,
  -- The bits are those of prices::Class.
  xxh3(concat(canonical_model, '/', toString(
    multiIf(endpoint = 'us-gov', bitAnd(pricing, 7) + 16, endpoint != '', bitOr(pricing, 8), pricing)
    + 32 * (p.long_prompt_above > 0 AND prompt_tokens > p.long_prompt_above)
    + 128 * arrayCount(above -> prompt_tokens > above, p.longer_prompts_above)
    + 64 * (p.off_peak_factor != 1 AND p.priced_model != '' AND NOT (bitTest(toUInt32(p.peak_hours_mask), toHour(time)) AND toDayOfWeek(time) < 6))))),
  bitTest(pricing, 0),
  t,
  o,
  effort,
  if(o_query_source != '', toString(o_query_source), dimensions['query_source']),
  o_agent_id != '' OR o_agent_type != '' OR (t AND t_agent.1 = 1),
  -- Telemetry calls every custom agent "custom", so the transcript's name comes first.
  if(t AND t_agent.3 != '', t_agent.3, toString(o_agent_type)),
  if(t_skill != '', toString(t_skill), toString(o_skill)),
  if(t_plugin != '', toString(t_plugin), toString(o_plugin)),
  if(t_mcp_server != '', toString(t_mcp_server), toString(o_mcp_server)),
  multiIf(t_sender != '', toString(t_sender), dimensions['sender'] != '', dimensions['sender'], 'claude-code') AS sender,
  multiIf(
    t_provider != '', toString(t_provider),
    mapContains(dimensions, 'provider'), dimensions['provider'],
    payer_provider != '', payer_provider,
    match(r.model, 'anthropic\\.claude|^unnamed-arn$|(?i)^(aws|bedrock)[-_:/]') OR startsWith(request_id, 'req_bdrk_'), 'aws.bedrock',
    match(r.model, '^claude.*@|^publishers/|(?i)^vertex([-_]?ai)?[-_:/]') OR startsWith(request_id, 'req_vrtx_'), 'gcp.vertex_ai',
    match(r.model, '(?i)^(azure|foundry)[-_:]'), 'azure.ai.inference',
    toString(vendor)) AS provider,
  if(is_beyond_plan, 'beyond_plan', paid_by),
  if(has_plan, its_account, ''),
  has_plan AND NOT is_beyond_plan,
  if(dimensions['agent'] != '', dimensions['agent'], toString(t_sender)),
  dimensions['task_type'],
  dimensions['run_type'],
  -- LowCardinality has the pattern tried once for each branch, not for each row.
  coalesce(
    nullIf(dimensions['ticket'], ''),
    nullIf(toString(upper(replaceRegexpOne(toLowCardinality(own_branch), {ticket_pattern:String}, '\\1\\2'))), ''),
    s.prompt_ticket),
  dimensions['pr'],
  multiIf(named.name != '', named.name, dimensions['owner'] != '', dimensions['owner'], listed.name != '', listed.name, its_person),
  -- A run's outcome is known only once it ends; agent_usage has that.
  dimensions['outcome'],
  dimensions['run_id'],
  dimensions['parent_run_id'],
  attribution.3,
  arrayMap(claim -> cityHash64(claim.3), earlier),
  arrayMap(claim -> cityHash64(claim.4), earlier),
  1,
  iteration = 0,
  toUInt64(if(has_lines_counts, t_counts.2, o_counts.5)) AS input_tokens,
  output_tokens,
  if(has_lines_counts, t_counts.4, o_counts.2) AS cache_read_tokens,
  if(has_lines_counts, t_counts.5, toUInt64(o_counts.3 + o_counts.4 - hours_writes)) AS cache_write_5m_tokens,
  if(has_lines_counts, t_counts.6, hours_writes) AS cache_write_1h_tokens,
  if(t AND nth = 1, t_detail.2, o_token_details['reasoning']),
  o_token_details['audio_input'],
  o_token_details['audio_output'],
  o_token_details['image_output'],
  greatest(if(t AND nth = 1, t_counts.7, 0), o_token_details['web_searches']),
  if(t AND nth = 1, t_detail.3, 0),
  reported_nanos,
  if(duration_ms IS NULL, [], [assumeNotNull(duration_ms)]),
  if(o AND o_ttft_ms >= 0, [toUInt32(o_ttft_ms)], []),
  input_tokens + cache_read_tokens + cache_write_5m_tokens + cache_write_1h_tokens AS prompt_tokens,
  mapFilter((name, tokens) -> name != 'web_searches', o_token_details),
  last_line_ms - coalesce(nullIf(toInt64(t_from_start_ms), -1), toInt64(duration_ms)) AS start_offset_ms,
  -- A stream stays open after its last block, which only telemetry sees.
  greatest(last_line_ms, ifNull(start_offset_ms + duration_ms, 0)),
  last_line_ms - nullIf(toInt64(t_from_prompt_ms), -1),
  if(o_agent_id != '' OR NOT t, CAST(o_agent_id AS String), t_agent.2),
  t_detail.7,
  if(t, t_detail.4, ''),
  o_status,
  if(t, t_detail.5, ''),
  tier,
  t_entry_point,
  client_version,
  o_cache_miss_cause,
  cityHash64(r.workspace, r.session_id, s.lent_hash),
  if(paid_by = 'metered', arrayFirst(
    it -> (it.3 = '' OR it.3 = provider) AND (it.4 = '' OR it.4 = lower(r.workspace)) AND (empty(it.5) OR has(it.5, canonical_model))
      AND intDiv(toUInt32(time), 86400) BETWEEN it.6 AND it.7,
    discounts).2, 0),
  its_person,
  arrayFirst(it -> it.1 <= ms AND ms < it.2, if(named.name != '', named.spans, listed.spans)).3
-- As a plain subquery it would be analysed again for each use of a column, which takes three times as long.
FROM view(
  WITH
    pending AS ($PENDING),
    -- Folded calls can name as many quarter-hours as there are calls, so theirs are looked up.
    served AS (
      SELECT request_id, intDiv(toUInt32(time), 900) AS quarter
      FROM resolved_usage
      WHERE grain = 'call' AND (toStartOfFifteenMinutes(time), request_id) GLOBAL IN (
        SELECT toDateTime(arrayJoin(quarters) * 900, 'UTC'), request_id
        FROM request_facts
        WHERE day = 0 AND (day, request_id) GLOBAL IN (SELECT * FROM pending) AND (notEmpty(t_calls) OR notEmpty(o_calls)))
      GROUP BY workspace, quarter, request_id, ordinal
      HAVING argMax(is_live, version)
    ),
    facts AS (
      WITH arrayReverseSort(arrayFilter(output -> output != 4294967295, mapValues(t_calls))) AS outputs
      SELECT
        *,
        notEmpty(t_calls) OR notEmpty(o_calls) AS folded,
        length(outputs) AS t_count,
        length(o_calls) AS o_count,
        greatest(1, length(t_calls), o_count) AS call_count,
        arrayResize(outputs, call_count) AS t_outputs,
        arrayResize(arrayReverseSort(o_calls), call_count) AS o_events,
        arrayFilter(it -> NOT folded OR it = intDiv(toUInt32(ts), 900) OR (request_id, it) IN (SELECT * FROM served), quarters) AS places
      -- resolve/calls.rs puts the pending rows of request_facts here.
      FROM ($FACTS)
    ),
    merged AS (
      WITH
        if(folded, o_event.3, o_duration_ms) AS duration,
        if(folded, o_event.4, o_cost_nanos) AS cost
      SELECT
        f.*,
        nth,
        intDiv(toUInt32(ts), 900) = quarter AS is_in_place,
        if(is_in_place, CAST(ts AS DateTime64(3, 'UTC')), toDateTime64(quarter * 900, 3, 'UTC')) AS time,
        if(folded, nth <= t_count, bitAnd(sources, 5) = 1) AS t,
        if(folded, nth <= o_count, bitAnd(sources, 2) = 2 OR bitAnd(sources, 56) = 24) AS o,
        -- Codex reports the warm-up of a WebSocket as it does a request.
        NOT t AND o_counts.1 = 0 AND effort = '' AND o_attribution.2['sender'] = 'codex' AS is_warm_up,
        if(folded OR iteration = 0, t OR o AND NOT is_warm_up, t AND t_counts.2 + t_counts.3 + t_counts.4 + t_counts.5 + t_counts.6 > 0) AS is_call,
        if(o_session != '', CAST(o_session AS String), t_origin.3) AS session_id,
        toLowCardinality(if(t, toString(t_model), toString(o_model))) AS model,
        -- prices/spelling.rs writes these two out.
        CANONICAL_MODEL AS canonical_model,
        toUInt8(IS_FAST_ID) AS has_fast_id,
        greatest(if(t, if(folded, t_output, t_counts.3), 0), if(folded, o_event.1, o_counts.1)) AS output_tokens,
        -- A gateway can send the real counts only as the stream ends, after the line was written.
        t AND NOT (o AND o_status = '' AND o_counts.2 + o_counts.3 + o_counts.4 + o_counts.5 > 0
          AND (t_counts.2 + t_counts.4 + t_counts.5 + t_counts.6 = 0
            OR t_detail.4 = '' AND output_tokens > if(folded, t_output, t_counts.3))) AS has_lines_counts,
        if(o AND duration >= 0, toUInt32(duration), NULL) AS duration_ms,
        if(o AND cost >= 0, cost, NULL) AS reported_nanos
      FROM facts AS f
      -- A row for each place that it can have had. Those that it has left are marked as empty.
      ARRAY JOIN places AS quarter
      ARRAY JOIN range(1, 1 + call_count) AS nth, t_outputs AS t_output, o_events AS o_event
    ),
    -- Machines in different workspaces can hold copies of one transcript.
    copies AS (
      SELECT request_id AS copied_id, arraySort(groupArray((host.1, host.2, toString(workspace), host.3))) AS claims
      FROM request_facts
      WHERE (day, request_id) GLOBAL IN (SELECT * FROM pending) AND bitAnd(sources, 5) = 1
      GROUP BY request_id
      HAVING uniqExact(workspace) > 1
    )
  SELECT merged.*, claims FROM merged LEFT ANY JOIN copies ON request_id = copied_id
) AS r
LEFT ANY JOIN (SELECT * FROM merged_sessions WHERE session_id GLOBAL IN (SELECT * FROM its_sessions)) AS s
  ON r.workspace = s.workspace AND r.session_id = s.session_id
ASOF LEFT JOIN (SELECT model AS priced_model, valid_from, long_prompt_above, longer_prompts_above, peak_hours_mask, off_peak_factor FROM prices) AS p
  ON canonical_model = p.priced_model AND time >= p.valid_from
ASOF LEFT JOIN (SELECT * FROM merged_payers WHERE payer_session GLOBAL IN (SELECT * FROM its_sessions)) AS payers
  ON r.workspace = payer_workspace AND r.session_id = payer_session AND ms >= payer_since
LEFT ANY JOIN project_keys AS pk ON r.workspace = pk.named_in AND concat('/', own_project) = project_key
LEFT ANY JOIN account_keys AS ak ON r.workspace = ak.named_in
  AND multiIf(is_codex, concat('/', account_id, '/', its_machine), account_id != '', account_id, concat('/', its_machine)) = account_key
LEFT ANY JOIN account_people ON r.workspace = linked_in AND account_id = linked_account
LEFT ANY JOIN (SELECT workspace AS enrolled_in, machine AS enrolled_machine, people FROM machine_enrolments FINAL) AS enrolled
  ON r.workspace = enrolled_in AND its_machine = enrolled_machine
LEFT ANY JOIN (SELECT workspace AS owner_in, arrayJoin([alias, name]) AS owner_key, person, name, spans FROM roster_spans) AS named
  ON r.workspace = owner_in AND dimensions['owner'] = owner_key
LEFT ANY JOIN (SELECT workspace AS listed_in, person AS listed_person, name, spans FROM roster_spans) AS listed
  ON r.workspace = listed_in AND its_person = listed_person
LEFT ANY JOIN (
  SELECT workspace AS context_workspace, has_signed_in_telemetry, arrayFirst(it -> it.key = '/', accounts).name AS usual_account,
    arrayFirst(it -> it.key = 'codex', accounts).name AS usual_codex_account
  FROM workspace_contexts FINAL
) AS c ON r.workspace = context_workspace
LEFT ANY JOIN (
  SELECT workspace AS corrected_workspace, arraySort(groupArray((id, since_ms, until_ms, machine, session_id, billing))) AS corrections
  FROM corrected_ranges FINAL WHERE billing != '' GROUP BY workspace
) AS k ON r.workspace = corrected_workspace
LEFT ANY JOIN (
  SELECT workspace AS span_workspace, span.account AS span_account, span_day, groupArray((span.model, span.since, span.until)) AS used_up
  FROM (SELECT workspace, arrayJoin(used_up) AS span FROM workspace_contexts FINAL)
  ARRAY JOIN range(intDiv(span.since, 86400000), intDiv(span.until, 86400000) + 1) AS span_day
  GROUP BY ALL
) AS x ON r.workspace = span_workspace AND its_account = span_account AND intDiv(ms, 86400000) = span_day
-- Merging the rows among themselves would take a quarter of the time, and readers do it anyway.
SETTINGS join_use_nulls = 0, optimize_move_to_prewhere_if_final = 1, optimize_on_insert = 0
