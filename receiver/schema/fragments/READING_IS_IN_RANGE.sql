-- Whether a reading is in [from_ms, to_ms), which a WITH has defined.
toUnixTimestamp64Milli(ts) >= from_ms AND toUnixTimestamp64Milli(ts) < to_ms;
