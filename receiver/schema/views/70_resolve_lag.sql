-- How far the receivers on a server have resolved its facts: for `insights`, and for all other views.
CREATE OR REPLACE VIEW resolve_lag AS
WITH assumeNotNull((
  SELECT fromUnixTimestamp64Micro(greatest(min(until_micros), 1000000800000000), 'UTC') FROM resolve_progress FINAL WHERE name != 'facts')) AS oldest
SELECT
  stage,
  fromUnixTimestamp64Micro(assumeNotNull((SELECT maxMap(map(name, until_micros)) FROM resolve_progress FINAL))[stage], 'UTC') AS resolved_until,
  greatest(
    (SELECT max(CAST(written AS DateTime64(6, 'UTC'))) FROM request_facts WHERE written > oldest),
    (SELECT max(CAST(written AS DateTime64(6, 'UTC'))) FROM session_facts WHERE written > oldest),
    (SELECT max(CAST(written AS DateTime64(6, 'UTC'))) FROM limit_facts WHERE written > oldest),
    (SELECT max(written) FROM invalidations),
    (SELECT max(written) FROM machine_enrolments),
    (SELECT fromUnixTimestamp64Micro(toInt64(max(revision)), 'UTC') FROM ledger_settings)) AS last_write
FROM (SELECT arrayJoin(['usage', 'insights']) AS stage);
