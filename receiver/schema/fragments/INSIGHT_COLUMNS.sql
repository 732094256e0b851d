workspace String, rule String, subject String, severity String, evidence String,
value_usd Nullable(Float64), action String;
