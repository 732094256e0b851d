# ClickHouse, the receiver and Grafana (docs/clickhouse-server.md). It takes three passwords from the
# environment or from deploy/.env, and has no default for any.
name: tokenledger

services:
  clickhouse:
    image: docker.io/clickhouse/clickhouse-server:26.8
    # The image keeps its `default` user to the container's own loopback while it has no password.
    environment:
      RECEIVER_SQL_PASSWORD: ${RECEIVER_SQL_PASSWORD:?choose a password for the receiver in ClickHouse}
      READER_SQL_PASSWORD: ${READER_SQL_PASSWORD:?choose a password for readers in ClickHouse}
    volumes:
      - clickhouse:/var/lib/clickhouse
      - ./clickhouse/users.xml:/etc/clickhouse-server/users.d/tokenledger.xml:ro
    ports:
      - 127.0.0.1:8123:8123
    ulimits:
      nofile: 262144
    restart: unless-stopped

  receiver:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      target: slim
    # It does not wait for ClickHouse: until that answers, rows go to the spool.
    depends_on: [clickhouse]
    environment:
      TOKENLEDGER_CLICKHOUSE_URL: http://clickhouse:8123
      TOKENLEDGER_CLICKHOUSE_USER: tokenledger
      TOKENLEDGER_CLICKHOUSE_PASSWORD: ${RECEIVER_SQL_PASSWORD:?choose a password for the receiver in ClickHouse}
      TOKENLEDGER_LOG_FORMAT: json
      # Its ports are published only on the host's loopback.
      TOKENLEDGER_PLAIN_HTTP: "true"
    volumes:
      - receiver:/var/lib/tokenledger
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    stop_grace_period: 30s
    restart: unless-stopped

  grafana:
    image: docker.io/grafana/grafana:13.2.3
    depends_on: [clickhouse]
    environment:
      GF_PLUGINS_PREINSTALL_SYNC: grafana-clickhouse-datasource@4.20.0
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:?choose a password for the admin of Grafana}
      GF_AUTH_ANONYMOUS_ENABLED: "false"
      GF_USERS_ALLOW_SIGN_UP: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_SNAPSHOTS_ENABLED: "false"
      GF_PUBLIC_DASHBOARDS_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/tokenledger/dashboards/overview.json
      LEDGER_SQL_HOST: clickhouse
      LEDGER_SQL_PORT: "8123"
      LEDGER_SQL_USER: reader
      LEDGER_SQL_PASSWORD: ${READER_SQL_PASSWORD:?choose a password for readers in ClickHouse}
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ../dashboards:/etc/tokenledger/dashboards:ro
    ports:
      - 127.0.0.1:3000:3000
    restart: unless-stopped

volumes:
  clickhouse:
  receiver:
  grafana:
