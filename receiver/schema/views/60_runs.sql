-- Each run with its `path`, the ids from its root down to itself, and when each of those began.
-- A run that is its own ancestor, or is over 64 levels down, counts as a root.
CREATE OR REPLACE VIEW merged_run_tree AS
WITH RECURSIVE descent AS (
  SELECT workspace, run_id, [run_id] AS path, [started] AS starts FROM merged_runs WHERE parent_run_id = ''
  UNION ALL
  SELECT child.workspace, child.run_id, arrayPushBack(parent.path, child.run_id), arrayPushBack(parent.starts, child.started)
  FROM merged_runs AS child
  JOIN descent AS parent ON child.workspace = parent.workspace AND child.parent_run_id = parent.run_id
  WHERE length(parent.path) < 64
)
SELECT r.*, if(empty(d.path), [r.run_id], d.path) AS path, if(empty(d.path), [r.started], d.starts) AS path_started
FROM merged_runs AS r
LEFT ANY JOIN descent AS d ON r.workspace = d.workspace AND r.run_id = d.run_id;

-- The runs that began, or had calls at or below them, in the range. Amounts include those of the
-- runs below, so add up only rows of one depth, or `own_value_usd`.
CREATE OR REPLACE VIEW runs_between AS
WITH {filters:Map(String, Array(String))} AS allowed
SELECT
  r.*,
  r.path[1] AS root_run_id,
  length(r.path) - 1 AS depth,
  requests,
  total_tokens,
  if(calls = 0, 0, tree_usd) AS value_usd,
  if(own_calls = 0, 0, own_usd) AS own_value_usd,
  unpriced_calls
FROM merged_run_tree AS r
LEFT ANY JOIN (
  SELECT
    own.workspace AS tree_workspace,
    ancestor,
    sum(own.n) AS calls,
    sumIf(own.n, ancestor = own.run_id) AS own_calls,
    sum(own.n_requests) AS requests,
    sum(own.tokens) AS total_tokens,
    sum(own.usd) AS tree_usd,
    sumIf(own.usd, ancestor = own.run_id) AS own_usd,
    sum(own.unpriced) AS unpriced_calls
  FROM (
    SELECT workspace, run_id, count() AS n, sum(requests) AS n_requests, sum(total_tokens) AS tokens,
      sum(value_usd) AS usd, countIf(value_usd IS NULL) AS unpriced
    FROM usage AS u
    WHERE run_id != '' AND {{USAGE_IS_CHOSEN}}
    GROUP BY workspace, run_id
  ) AS own
  JOIN (SELECT workspace, run_id, arrayJoin(path) AS ancestor FROM merged_run_tree) AS above
    ON own.workspace = above.workspace AND own.run_id = above.run_id
  GROUP BY tree_workspace, ancestor
) AS t ON r.workspace = t.tree_workspace AND r.run_id = t.ancestor
WHERE calls > 0 OR (
  started >= {since:DateTime64(3, 'UTC')} AND started < {until:DateTime64(3, 'UTC')}
  AND (empty(allowed['workspace']) OR has(allowed['workspace'], r.workspace))
  AND (empty(allowed['machine']) OR has(allowed['machine'], r.machine))
  AND empty(allowed['project']) AND empty(allowed['model']) AND empty(allowed['session_id']));

CREATE OR REPLACE VIEW runs AS
SELECT * FROM runs_between(since = '1970-01-01', until = '2100-01-01', filters = map());
