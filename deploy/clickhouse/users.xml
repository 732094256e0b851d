<!-- For a server's users.d/: the receiver's user, and one that reads every workspace. -->
<clickhouse>
  <profiles>
    <ledger_reader>
      <readonly>1</readonly>
      <session_timezone>UTC</session_timezone>
      <!-- Planning is most of what the dashboards' queries take, and these shorten it. -->
      <join_algorithm>hash</join_algorithm>
      <optimize_and_compare_chain>0</optimize_and_compare_chain>
      <query_plan_remove_unused_columns>0</query_plan_remove_unused_columns>
      <!-- Compiling slows the dashboards' queries by up to half a second, and gains nothing on them. -->
      <compile_expressions>0</compile_expressions>
      <compile_aggregate_expressions>0</compile_aggregate_expressions>
      <compile_sort_description>0</compile_sort_description>
      <constraints>
        <!-- Grafana's driver sets it on each query. -->
        <max_execution_time><changeable_in_readonly/></max_execution_time>
      </constraints>
    </ledger_reader>
  </profiles>
  <users>
    <tokenledger>
      <password from_env="RECEIVER_SQL_PASSWORD"/>
      <networks><ip>::/0</ip></networks>
      <profile>default</profile>
      <grants>
        <query>GRANT ALL ON ledger.*</query>
        <query>GRANT ALL ON ledger_access.*</query>
        <query>GRANT SELECT ON system.mutations</query>
        <query>GRANT TABLE ENGINE ON MergeTree, TABLE ENGINE ON AggregatingMergeTree, TABLE ENGINE ON ReplacingMergeTree</query>
        <!-- Only `clickhouse.cluster` needs these three. -->
        <query>GRANT CLUSTER ON *.*</query>
        <query>GRANT TABLE ENGINE ON ReplicatedMergeTree, TABLE ENGINE ON ReplicatedAggregatingMergeTree, TABLE ENGINE ON ReplicatedReplacingMergeTree</query>
        <query>GRANT TABLE ENGINE ON Distributed, REMOTE ON *.*</query>
      </grants>
    </tokenledger>
    <reader>
      <password from_env="READER_SQL_PASSWORD"/>
      <networks><ip>::/0</ip></networks>
      <profile>ledger_reader</profile>
      <grants>
        <query>GRANT SELECT ON ledger.*</query>
      </grants>
    </reader>
  </users>
</clickhouse>
