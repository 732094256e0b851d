-- A view's range in Unix milliseconds. This continues a WITH.
toUnixTimestamp64Milli({since:DateTime64(3, 'UTC')}) AS from_ms, toUnixTimestamp64Milli({until:DateTime64(3, 'UTC')}) AS to_ms;
