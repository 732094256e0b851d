<!-- Every connection to the embedded engine is `default`. Granting it no sources stops the file,
     url, s3 and remote table functions whatever else fails. -->
<clickhouse>
  <profiles>
    <default>
      <!-- So that now() is in the zone of every column, and of the views' parameters. -->
      <session_timezone>UTC</session_timezone>
      <!-- Our joins have small right sides. Weighing other plans takes longer than they run. -->
      <join_algorithm>hash</join_algorithm>
      <max_bytes_ratio_before_external_join>0</max_bytes_ratio_before_external_join>
      <query_plan_optimize_join_order_limit>0</query_plan_optimize_join_order_limit>
      <enable_join_runtime_filters>0</enable_join_runtime_filters>
      <!-- Deriving comparisons from others takes a tenth of a timeline's planning. -->
      <optimize_and_compare_chain>0</optimize_and_compare_chain>
      <!-- Unused columns are gone before there is a plan, and looking again takes a twentieth of it. -->
      <query_plan_remove_unused_columns>0</query_plan_remove_unused_columns>
      <!-- Compiling takes up to half a second of a query that is repeated, and gains nothing on ours. -->
      <compile_expressions>0</compile_expressions>
      <compile_aggregate_expressions>0</compile_aggregate_expressions>
      <compile_sort_description>0</compile_sort_description>
      <async_insert>0</async_insert>
      <max_partitions_per_insert_block>0</max_partitions_per_insert_block>
      <output_format_json_quote_64bit_integers>0</output_format_json_quote_64bit_integers>
    </default>
  </profiles>
  <quotas><default/></quotas>
  <users>
    <default>
      <no_password/>
      <networks><ip>::1</ip><ip>127.0.0.1</ip></networks>
      <profile>default</profile>
      <quota>default</quota>
      <grants>
        <query>GRANT ALL ON ledger.*</query>
        <query>GRANT TABLE ENGINE ON AggregatingMergeTree, TABLE ENGINE ON ReplacingMergeTree, TABLE ENGINE ON MergeTree</query>
        <query>GRANT SELECT ON system.parts</query>
        <query>GRANT SELECT ON system.mutations</query>
      </grants>
    </default>
  </users>
</clickhouse>
