# Two receivers on a ClickHouse server (docs/clickhouse-server.md). Each keeps a volume for its spool.
apiVersion: v1
kind: Service
metadata:
  name: tokenledger
spec:
  selector:
    app: tokenledger
  ports:
    - {name: otlp-grpc, port: 4317, appProtocol: kubernetes.io/h2c}
    - {name: otlp-http, port: 4318}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tokenledger
spec:
  serviceName: tokenledger
  replicas: 2
  selector:
    matchLabels:
      app: tokenledger
  template:
    metadata:
      labels:
        app: tokenledger
    spec:
      automountServiceAccountToken: false
      # These would be variables named TOKENLEDGER_*, like the settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        # Otherwise each start opens the private files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: receiver
          image: registry.example/tokenledger:slim
          env:
            - {name: TOKENLEDGER_CLICKHOUSE_URL, value: "https://clickhouse.example:8443"}
            - {name: TOKENLEDGER_CLICKHOUSE_USER, value: tokenledger}
            - name: TOKENLEDGER_CLICKHOUSE_PASSWORD
              valueFrom:
                secretKeyRef: {name: tokenledger-clickhouse, key: password}
            - {name: TOKENLEDGER_LOG_FORMAT, value: json}
            # The replicas would each make a certificate of their own. An ingress adds TLS.
            - {name: TOKENLEDGER_PLAIN_HTTP, value: "true"}
          ports:
            - {name: otlp-grpc, containerPort: 4317}
            - {name: otlp-http, containerPort: 4318}
          startupProbe:
            httpGet: {path: /healthz, port: otlp-http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: otlp-http}
          readinessProbe:
            httpGet: {path: /readyz, port: otlp-http}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/tokenledger}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          # Above spool.max_mib.
          requests: {storage: 2Gi}
