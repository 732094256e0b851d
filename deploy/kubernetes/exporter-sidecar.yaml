# A job that runs Claude Code, with the exporter beside it reading its transcripts
# (docs/clickhouse-server.md). Needs Kubernetes 1.29 or later.
apiVersion: batch/v1
kind: Job
metadata:
  name: claude-task
spec:
  template:
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      securityContext:
        # Only their owner can read transcripts, so both containers run as one user.
        runAsUser: 10001
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # With restartPolicy Always it runs beside the job's container, and stops after it.
        - name: exporter
          image: registry.example/tokenledger:slim
          restartPolicy: Always
          # The second export sends the last lines, once the watcher has been asked to stop.
          command: [sh, -c]
          args:
            - tokenledger export --watch & trap 'kill $!; wait $!; tokenledger export; exit' TERM; wait $!
          env:
            - {name: CLAUDE_CONFIG_DIR, value: /claude}
            - {name: TOKENLEDGER_ENDPOINT, value: "http://tokenledger:4318"}
            - name: TOKENLEDGER_TOKEN
              valueFrom:
                secretKeyRef: {name: tokenledger-token, key: token}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: claude, mountPath: /claude, readOnly: true}
            - {name: exporter, mountPath: /var/lib/tokenledger}
      containers:
        - name: claude
          image: registry.example/your-image-with-claude-code:1
          command: [claude, -p, Say hello]
          env:
            - {name: CLAUDE_CONFIG_DIR, value: /claude}
            - name: ANTHROPIC_API_KEY
              valueFrom:
                secretKeyRef: {name: anthropic, key: api-key}
            # The client's own telemetry adds timings, and the calls that no transcript holds.
            - name: TOKENLEDGER_TOKEN
              valueFrom:
                secretKeyRef: {name: tokenledger-token, key: token}
            - {name: CLAUDE_CODE_ENABLE_TELEMETRY, value: "1"}
            - {name: OTEL_LOGS_EXPORTER, value: otlp}
            - {name: OTEL_METRICS_EXPORTER, value: otlp}
            - {name: OTEL_EXPORTER_OTLP_PROTOCOL, value: http/protobuf}
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://tokenledger:4318"}
            - {name: OTEL_EXPORTER_OTLP_HEADERS, value: "Authorization=Bearer $(TOKENLEDGER_TOKEN)"}
          volumeMounts:
            - {name: claude, mountPath: /claude}
      volumes:
        - {name: claude, emptyDir: {}}
        - {name: exporter, emptyDir: {}}
