-- The chosen calls, each beside its run's outcome.
FROM usage AS u
LEFT ANY JOIN (SELECT workspace AS run_workspace, run_id AS run, outcome AS run_outcome FROM merged_runs) AS r
  ON u.workspace = r.run_workspace AND u.run_id = r.run
WHERE {{USAGE_IS_CHOSEN}};
