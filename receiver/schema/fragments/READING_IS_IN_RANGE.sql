-- Whether a reading's key is in [from_ms, to_ms), which a WITH has defined. Every stored
-- time has 13 digits.
key >= toString(clamp(from_ms, 1000000000000, 9999999999999)) AND key < toString(clamp(to_ms, 1000000000000, 9999999999999));
