# Puts TLS on the Collector's own ports. It goes after either of the other two files.
#
#   COLLECTOR_HOST=0.0.0.0 COLLECTOR_TLS_CERT=cert.pem COLLECTOR_TLS_KEY=key.pem ... \
#   otelcol --config collector.yaml --config collector-tls.yaml

receivers:
  otlp:
    protocols:
      grpc:
        tls: &tls
          cert_file: ${env:COLLECTOR_TLS_CERT}
          key_file: ${env:COLLECTOR_TLS_KEY}
          reload_interval: 1h
      http:
        tls: *tls
