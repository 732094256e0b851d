-- Prints the statements that make a read-only user who sees one workspace. Run it in the ledger's
-- database with the parameters user, password_sha256 and workspace, and then run what it prints
-- (docs/grafana.md).
--
-- Views run with their reader's rights, so each table is granted, and limited by a row policy.
-- So are those of prices, settings and the resolve step's progress, which have no workspace.
-- Nothing else is granted: what an upgrade adds stays hidden until this is run again.
WITH
  concat('`', {user:String}, '`') AS reader,
  (SELECT groupArray(table) FROM system.columns WHERE database = currentDatabase() AND name = 'workspace') AS with_workspace
SELECT concat(statement, ';')
FROM (
  SELECT 1 AS step, concat(
    'CREATE USER OR REPLACE ', reader, ' IDENTIFIED WITH sha256_hash BY ''', {password_sha256:String},
    ''' DEFAULT DATABASE ', currentDatabase(),
    -- Grafana's driver sets a time limit on each query.
    ' SETTINGS readonly = 1, max_execution_time CHANGEABLE_IN_READONLY') AS statement
  UNION ALL
  SELECT 2, concat(
    'CREATE ROW POLICY OR REPLACE ', reader, ' ON ', database, '.', name,
    ' USING workspace IN ', toString([{workspace:String}]), ' AS RESTRICTIVE TO ', reader)
  FROM system.tables
  WHERE database = currentDatabase() AND engine != 'View' AND has(with_workspace, name)
  UNION ALL
  SELECT 3, concat('GRANT SELECT ON ', database, '.', name, ' TO ', reader)
  FROM system.tables
  WHERE database = currentDatabase() AND (engine = 'View' OR has(with_workspace, name)
    OR name IN ('price_book', 'price_rates', 'ledger_settings', 'resolve_progress', 'invalidations'))
)
WHERE NOT throwIf(NOT match({user:String}, '^\\w+$'), 'user must be letters, digits and underscores')
  AND NOT throwIf(NOT match({password_sha256:String}, '^[0-9a-fA-F]{64}$'), 'password_sha256 must be 64 hexadecimal digits')
  AND NOT throwIf({workspace:String} NOT IN (SELECT workspace FROM workspaces), 'there is no such workspace')
  -- Other shards would run the reader's query as another user, to whom no policy applies.
  AND NOT throwIf(
    (SELECT count() FROM system.tables WHERE database = currentDatabase() AND engine = 'Distributed') > 0,
    'row policies cannot be relied on through Distributed tables')
ORDER BY step, statement
