-- The ledger's random marks. The first is its id. The last is its epoch, which is renewed when
-- exporters should send everything again.
CREATE TABLE IF NOT EXISTS ledger_marks (
  number UInt64,
  mark String
) ENGINE = ReplacingMergeTree
ORDER BY (number, mark)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Which of an exporter's numbered uploads arrived, 64 to a row. A ledger that has gone back in
-- time lacks some that the exporter saw acknowledged.
CREATE TABLE IF NOT EXISTS upload_receipts (
  stream UInt64,
  word UInt64,
  bits SimpleAggregateFunction(groupBitOr, UInt64)
) ENGINE = AggregatingMergeTree
ORDER BY (stream, word)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
