-- The condition of usage_between. Views of totals repeat it, since a view with parameters is planned
-- again for each such view above it.
u.time >= {since:DateTime64(3, 'UTC')} AND u.time < {until:DateTime64(3, 'UTC')}
  AND (empty({{FILTERS}}['workspace']) OR has({{FILTERS}}['workspace'], u.workspace))
  AND (empty({{FILTERS}}['machine']) OR has({{FILTERS}}['machine'], u.machine))
  AND (empty({{FILTERS}}['project']) OR has({{FILTERS}}['project'], u.project))
  AND (empty({{FILTERS}}['session_id']) OR has({{FILTERS}}['session_id'], u.session_id))
  AND (empty({{FILTERS}}['model']) OR has({{FILTERS}}['model'], u.canonical_model) OR has({{FILTERS}}['model'], u.model));
