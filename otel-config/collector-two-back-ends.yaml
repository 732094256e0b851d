# Sends everything to tokenledger and to another OTLP back end at once (docs/server.md).
#
#   TOKENLEDGER_ENDPOINT=https://ledger.example:4318 TOKENLEDGER_TOKEN=... \
#   OTHER_ENDPOINT=https://otlp.example OTHER_AUTHORIZATION='Bearer ...' \
#   otelcol --config collector-two-back-ends.yaml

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
  otlp_http/other:
    endpoint: ${env:OTHER_ENDPOINT}
    headers:
      authorization: ${env:OTHER_AUTHORIZATION:-none}
    # Queued, so that its outages do not hold up the ledger.
    sending_queue:
      enabled: true
      batch: {}

service:
  pipelines:
    logs:
      receivers: [otlp]
      exporters: [otlp_http/tokenledger, otlp_http/other]
    metrics:
      receivers: [otlp]
      exporters: [otlp_http/tokenledger, otlp_http/other]
    traces:
      receivers: [otlp]
      exporters: [otlp_http/tokenledger, otlp_http/other]
