-- Internal. Each merge with every project and branch that it may be of. A project is its repository
-- if they share a remote, or, where either has none, a name.
CREATE OR REPLACE VIEW merged_branches AS
SELECT
  m.workspace AS workspace, m.repository_id AS repository_id, number, m.repositories[1] AS repository, branches[1] AS source_branch, merged_ms,
  arrayJoin(if(empty(projects), [''], projects)) AS project, arrayJoin(branches) AS branch
FROM (SELECT * FROM pull_request_merges FINAL) AS m
LEFT ANY JOIN (
  SELECT
    r.workspace AS workspace, repository_id,
    arrayDistinct(arrayMap(it -> it.1, arrayFilter(
      it -> if(notEmpty(it.2) AND notEmpty(remotes), hasAny(it.2, remotes), arrayExists(name -> lower(name) = lower(it.1), repositories)),
      known))) AS projects
  FROM (SELECT DISTINCT workspace, repository_id, repositories, remotes FROM pull_request_merges FINAL) AS r
  INNER JOIN (
    SELECT workspace, groupArray((project, its_remotes)) AS known
    FROM (
      SELECT workspace, project, groupUniqArrayArray(remotes) AS its_remotes
      FROM (
        SELECT toString(workspace) AS workspace, project, remotes FROM project_remotes
        UNION ALL
        SELECT DISTINCT toString(workspace), toString(project), [] FROM resolved_usage FINAL WHERE grain = 'quarter' AND is_live AND branch != '')
      WHERE workspace GLOBAL IN (SELECT workspace FROM pull_request_merges)
      GROUP BY workspace, project)
    GROUP BY workspace
  ) AS k ON r.workspace = k.workspace
) AS p ON m.workspace = p.workspace AND m.repository_id = p.repository_id
SETTINGS join_use_nulls = 0;

-- The pull requests that were merged in the range. A call belongs to the first merge of its branch
-- from its time on, however long before the range it was made.
CREATE OR REPLACE VIEW pull_requests_between AS
WITH
  {filters:Map(String, Array(String))} AS allowed,
  cut_quarters AS (SELECT toDateTime(intDiv(merged_ms, 900000) * 900, 'UTC') FROM pull_request_merges)
SELECT
  m.workspace AS workspace, repository, m.number AS number, source_branch AS branch, fromUnixTimestamp64Milli(merged_ms, 'UTC') AS merged_at,
  owner, team, sessions, requests, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, total_tokens,
  if(unpriced_calls = 0, ifNull(usd, 0), usd) AS value_usd, unpriced_calls
FROM (SELECT DISTINCT workspace, repository_id, number, repository, source_branch, merged_ms FROM merged_branches) AS m
LEFT ANY JOIN (
  SELECT
    u.workspace AS used_in, b.repository_id AS used_repository, b.number AS used_number,
    argMin(u.owner, (ms, u.owner)) AS owner, argMin(u.team, (ms, u.owner)) AS team, uniqExactIf(session_id, session_id != '') AS sessions,
    sum(u.requests) AS requests, sum(u.input_tokens) AS input_tokens, sum(u.output_tokens) AS output_tokens,
    sum(u.cache_read_tokens) AS cache_read_tokens, sum(u.cache_write_tokens) AS cache_write_tokens,
    sum(u.total_tokens) AS total_tokens, sum(u.value_usd) AS usd, sum(u.unpriced_calls) AS unpriced_calls
  FROM (
    SELECT *, toUnixTimestamp64Milli(time) AS ms
    FROM (
      -- A rollup may lie on both sides of a merge.
      SELECT * FROM ledger.rollups_between(since = '1970-01-01', until = '2100-01-01',
        filters = mapUpdate({filters:Map(String, Array(String))}, map('copies', ['all'], 'grain', ['call'])))
      WHERE toStartOfFifteenMinutes(time) GLOBAL IN (SELECT * FROM cut_quarters)
      UNION ALL
      SELECT * FROM ledger.rollups_between(since = '1970-01-01', until = '2100-01-01',
        filters = mapUpdate({filters:Map(String, Array(String))}, map('copies', ['all'])))
      WHERE toStartOfFifteenMinutes(time) GLOBAL NOT IN (SELECT * FROM cut_quarters))
    WHERE (workspace, branch) GLOBAL IN (SELECT workspace, arrayJoin(branches) FROM pull_request_merges) AND project != ''
      AND time < least({until:DateTime64(3, 'UTC')}, toDateTime64(4102444800, 3, 'UTC'))
  ) AS u
  ASOF INNER JOIN merged_branches AS b ON u.workspace = b.workspace AND u.project = b.project AND u.branch = b.branch AND ms <= b.merged_ms
  GROUP BY used_in, used_repository, used_number
) AS t ON m.workspace = used_in AND m.repository_id = used_repository AND m.number = used_number
-- The shards of a cluster cannot compare with a time near 1970.
WHERE merged_ms >= toUnixTimestamp64Milli({since:DateTime64(3, 'UTC')}) AND merged_ms < toUnixTimestamp64Milli({until:DateTime64(3, 'UTC')})
  AND (empty(allowed['workspace']) OR has(allowed['workspace'], m.workspace))
  AND (requests > 0 OR NOT mapExists((key, names) -> key != 'workspace' AND notEmpty(names), allowed))
SETTINGS join_use_nulls = 0;
