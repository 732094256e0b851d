-- What a row of event_facts says, if it is a reading of the meter. This continues a WITH. The key is
-- `Unix milliseconds/window/session`, and both windows' names have nine letters.
toUnixTimestamp64Milli(ts) AS ms,
substring(key, 15, 9) AS reading_window,
toInt64(numbers['meter.resets_at_ms']) AS reading_reset_ms;
