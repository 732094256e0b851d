-- Whether a row of merged_readings is in [since, until). Every stored time has 13 digits.
key >= toString(clamp(toUnixTimestamp64Milli({since:DateTime64(3, 'UTC')}), 1000000000000, 9999999999999))
  AND key < toString(clamp(toUnixTimestamp64Milli({until:DateTime64(3, 'UTC')}), 1000000000000, 9999999999999));
