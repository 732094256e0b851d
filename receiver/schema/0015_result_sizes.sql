-- How large each tool call's result was: the bytes of its text by the transcript, its images and
-- documents, and its bytes by telemetry, which may count those too. 0 is unknown.
ALTER TABLE tool_facts
  ADD COLUMN IF NOT EXISTS t_result_bytes SimpleAggregateFunction(max, UInt32) CODEC(T64, ZSTD(1)),
  ADD COLUMN IF NOT EXISTS t_result_images SimpleAggregateFunction(max, UInt16) CODEC(ZSTD(1)),
  ADD COLUMN IF NOT EXISTS o_result_bytes SimpleAggregateFunction(max, UInt32) CODEC(T64, ZSTD(1));
