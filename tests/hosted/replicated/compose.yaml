# The hosts that deploy/clickhouse/cluster.xml names. One Keeper answers for all three.
x-replica: &replica
  image: docker.io/clickhouse/clickhouse-server:26.8
  depends_on: [keeper]
  volumes:
    - ../../../deploy/clickhouse/cluster.xml:/etc/clickhouse-server/config.d/cluster.xml:ro
    - ../../../deploy/clickhouse/users.xml:/etc/clickhouse-server/users.d/tokenledger.xml:ro
  ulimits:
    nofile: 262144
x-secrets: &secrets
  CLICKHOUSE_PASSWORD: ${PASSWORD:?}
  CLUSTER_SECRET: ${PASSWORD:?}
  READER_SQL_PASSWORD: ${PASSWORD:?}
  RECEIVER_SQL_PASSWORD: ${PASSWORD:?}

services:
  keeper:
    image: docker.io/clickhouse/clickhouse-keeper:26.8
    volumes:
      - ./keeper.xml:/etc/clickhouse-keeper/keeper_config.xml:ro
    networks:
      default:
        aliases: [keeper-1.example, keeper-2.example, keeper-3.example]

  one:
    <<: *replica
    hostname: clickhouse-1.example
    environment: { <<: *secrets, REPLICA_NAME: one }
    ports: ["127.0.0.1:18123:8123"]
    networks:
      default:
        aliases: [clickhouse-1.example]

  two:
    <<: *replica
    hostname: clickhouse-2.example
    environment: { <<: *secrets, REPLICA_NAME: two }
    ports: ["127.0.0.1:28123:8123"]
    networks:
      default:
        aliases: [clickhouse-2.example]
