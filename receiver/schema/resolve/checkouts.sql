-- The directories and repositories that sessions began in.
SELECT workspace, checkout_id AS id, checkout.4 AS name, toBool(checkout.1 > 1) AS is_directory, checkout.6 AS remotes,
  checkout.7 AS is_named_as_remote, min(-checkout.3) AS first
FROM (SELECT *, if(checkout.1 > 1, checkout.5, checkout.6[1]) AS checkout_id FROM session_facts FINAL)
WHERE workspace IN {workspaces:Array(String)} AND checkout.1 > 0
GROUP BY ALL
