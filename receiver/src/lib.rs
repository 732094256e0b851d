//! An OTLP receiver that merges model usage into one ClickHouse ledger.
