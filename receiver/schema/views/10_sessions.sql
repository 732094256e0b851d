-- Views named merged_* are internal: the public views build on them. A view with parameters is
-- called by its database's name too, or it could not be read from another database.

-- What a session lends to whatever only telemetry saw, or only its transcript.
CREATE OR REPLACE VIEW merged_sessions AS
SELECT workspace, session_id, host.3 AS machine, place.3 AS project, place.4 AS branch,
  attribution.3 AS first_attribution, CAST(ticket AS String) AS prompt_ticket,
  cityHash64(machine, project, branch, first_attribution, prompt_ticket) AS lent_hash
FROM session_facts FINAL;

CREATE OR REPLACE VIEW workspaces AS
SELECT workspace, kind, plan_name, plan_price AS plan_price_usd, renewal_day, timezone
FROM workspace_settings FINAL
WHERE NOT deleted;
