apiVersion: 1
providers:
  - name: tokenledger
    type: file
    folder: tokenledger
    options:
      path: /etc/tokenledger/dashboards
