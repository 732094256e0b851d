-- The condition of usage_between. Views of totals repeat it, since a view with parameters is planned
-- again for each such view above it.
u.time >= {since:DateTime64(3, 'UTC')} AND u.time < {until:DateTime64(3, 'UTC')}
  AND (empty({{FILTERS}}['workspace']) OR has({{FILTERS}}['workspace'], u.workspace))
  AND (empty({{FILTERS}}['machine']) OR has({{FILTERS}}['machine'], u.machine))
  AND (empty({{FILTERS}}['project']) OR has({{FILTERS}}['project'], u.project))
  AND (empty({{FILTERS}}['session_id']) OR has({{FILTERS}}['session_id'], u.session_id))
  AND (empty({{FILTERS}}['model']) OR has({{FILTERS}}['model'], u.canonical_model) OR has({{FILTERS}}['model'], u.model))
  -- Machines in different workspaces can hold copies of one transcript. Of the reports that are
  -- chosen, the first counts. Most ledgers have no such session, and are spared the search.
  AND ((SELECT uniqExact(session_id, workspace) = uniqExact(session_id) FROM session_facts)
    OR (u.workspace, substringIndex(u.request_id, '#', 1)) GLOBAL NOT IN (
      SELECT arrayJoin(arrayPopFront(arrayDistinct(arraySort(groupArray((host.1, host.2, workspace))).3))), request_id
      FROM request_facts
      WHERE bitAnd(sources, 5) = 1
        AND t_origin.3 GLOBAL IN (SELECT session_id FROM session_facts GROUP BY session_id HAVING uniqExact(workspace) > 1)
        AND (empty({{FILTERS}}['workspace']) OR has({{FILTERS}}['workspace'], workspace))
        AND (empty({{FILTERS}}['machine']) OR has({{FILTERS}}['machine'], host.3))
      GROUP BY request_id));
