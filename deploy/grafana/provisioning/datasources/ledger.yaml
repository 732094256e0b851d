# Grafana fills in each $NAME from its environment.
apiVersion: 1
datasources:
  - name: tokenledger
    uid: clickhouse
    type: grafana-clickhouse-datasource
    access: proxy
    isDefault: true
    jsonData:
      protocol: http
      secure: false
      host: $LEDGER_SQL_HOST
      port: $LEDGER_SQL_PORT
      username: $LEDGER_SQL_USER
      defaultDatabase: ledger
      queryTimeout: 60
    secureJsonData:
      password: $LEDGER_SQL_PASSWORD
