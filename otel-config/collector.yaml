# Relays Claude Code's telemetry and the exporter's records to tokenledger (docs/server.md).
#
#   TOKENLEDGER_ENDPOINT=https://ledger.example:4318 TOKENLEDGER_TOKEN=... otelcol --config collector.yaml

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
      http:
        endpoint: 127.0.0.1:4318

exporters:
  otlp_http/tokenledger:
    endpoint: ${env:TOKENLEDGER_ENDPOINT}
    headers:
      authorization: Bearer ${env:TOKENLEDGER_TOKEN:-none}
    # With no queue and no batch processor, a sender hears the receiver's own answer. So the
    # exporter keeps whatever was not stored, and a restart of the Collector loses nothing.
    sending_queue:
      enabled: false
    retry_on_failure:
      enabled: false

service:
  pipelines:
    logs:
      receivers: [otlp]
      exporters: [otlp_http/tokenledger]
    metrics:
      receivers: [otlp]
      exporters: [otlp_http/tokenledger]
    traces:
      receivers: [otlp]
      exporters: [otlp_http/tokenledger]
