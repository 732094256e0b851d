//! Reads Claude Code transcripts and sends their usage as OTLP log records.
