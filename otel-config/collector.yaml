# Relays Claude Code's telemetry and the exporter's records to tokenledger. README.md lists the
# variables.
#
#   TOKENLEDGER_ENDPOINT=https://ledger.example:4318 TOKENLEDGER_TOKEN=... otelcol --config collector.yaml

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:4317
      http:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:4318

processors:
  # A filter drops what its condition matches.
  filter/only_records:
    log_conditions:
      - not HasPrefix(log.event_name, "tokenledger.")
  filter/only_telemetry:
    log_conditions:
      - HasPrefix(log.event_name, "tokenledger.")

exporters:
  # With no queue, tokenledger's exporter hears the receiver's own answer, and keeps whatever was
  # not stored.
  otlp_http/records:
    endpoint: ${env:TOKENLEDGER_ENDPOINT}
    headers: &headers
      authorization: Bearer ${env:TOKENLEDGER_TOKEN:-none}
    tls: &tls
      ca_file: ${env:TOKENLEDGER_CA_CERT:-}
      include_system_ca_certs_pool: true
    sending_queue:
      enabled: false
    retry_on_failure:
      enabled: false
  # Claude Code gives a batch up within seconds, so it waits here for the receiver. The queue is in
  # memory, since on disk it would store people's addresses. Nothing is batched, since one
  # sender's refusal would take the others' telemetry with it.
  otlp_http/telemetry:
    endpoint: ${env:TOKENLEDGER_ENDPOINT}
    headers: *headers
    tls: *tls
    sending_queue:
      sizer: bytes
      queue_size: ${env:COLLECTOR_QUEUE_BYTES:-268435456}
      num_consumers: 32
    retry_on_failure:
      initial_interval: 1s
      max_interval: 10s
      max_elapsed_time: 0s

service:
  pipelines:
    logs/records:
      receivers: [otlp]
      processors: [filter/only_records]
      exporters: [otlp_http/records]
    logs/telemetry:
      receivers: [otlp]
      processors: [filter/only_telemetry]
      exporters: [otlp_http/telemetry]
    metrics:
      receivers: [otlp]
      exporters: [otlp_http/telemetry]
    traces:
      receivers: [otlp]
      exporters: [otlp_http/telemetry]
