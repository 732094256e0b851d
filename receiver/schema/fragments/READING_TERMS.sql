-- What a row `l` of limit_facts says, if it is a reading of the meter. This continues a WITH.
toUnixTimestamp64Milli(ts) AS ms,
CAST(limit_name AS String) AS reading_window,
CAST(l.reset_ms AS Int64) AS reading_reset_ms;
