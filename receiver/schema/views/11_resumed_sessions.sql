-- Internal. The session ids that only telemetry used, each with that of the transcript it went on with.
CREATE OR REPLACE VIEW resumed_sessions AS
SELECT workspace AS resumed_in, session_id AS telemetry_id, resumed_as AS transcript_id
FROM session_links FINAL
WHERE is_live AND resumed_as != '';

-- Internal. Errors, each under its transcript's session.
CREATE OR REPLACE VIEW merged_errors AS
SELECT e.*, if(ifNull(transcript_id, '') = '', origin.3, assumeNotNull(transcript_id)) AS its_session
FROM (SELECT * FROM error_facts FINAL) AS e
LEFT ANY JOIN resumed_sessions ON workspace = resumed_in AND origin.3 = telemetry_id;
