<!-- For each node's config.d/: one shard of two replicas, for `clickhouse.cluster = "ledger"`.
     Change the hosts, and give each node its own REPLICA_NAME and all the same CLUSTER_SECRET. -->
<clickhouse>
  <remote_servers>
    <ledger>
      <!-- With it, a query runs on other nodes as the user who asked. -->
      <secret from_env="CLUSTER_SECRET"/>
      <shard>
        <!-- The tables replicate themselves, so an insert goes to one replica. -->
        <internal_replication>true</internal_replication>
        <replica><host>clickhouse-1.example</host><port>9000</port></replica>
        <replica><host>clickhouse-2.example</host><port>9000</port></replica>
      </shard>
    </ledger>
  </remote_servers>
  <macros>
    <shard>1</shard>
    <replica from_env="REPLICA_NAME"/>
  </macros>
  <zookeeper>
    <node><host>keeper-1.example</host><port>9181</port></node>
    <node><host>keeper-2.example</host><port>9181</port></node>
    <node><host>keeper-3.example</host><port>9181</port></node>
  </zookeeper>
</clickhouse>
