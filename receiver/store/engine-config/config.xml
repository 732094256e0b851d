<clickhouse>
  <users_config>{{FOLDER}}/users.xml</users_config>
  <!-- The defaults suit a dedicated server; this engine shares a laptop. -->
  <mark_cache_size>67108864</mark_cache_size>
  <background_pool_size>4</background_pool_size>
  <background_merges_mutations_concurrency_ratio>8</background_merges_mutations_concurrency_ratio>
  <background_schedule_pool_size>4</background_schedule_pool_size>
  <max_thread_pool_free_size>16</max_thread_pool_free_size>
  <memory_worker_period_ms>1000</memory_worker_period_ms>
  <merge_tree>
    <!-- An empty part shows that its rows were deleted, and not lost. Merges absorb it. -->
    <remove_empty_parts>0</remove_empty_parts>
    <!-- A merged part must be durable before its sources go, in every table. -->
    <min_rows_to_fsync_after_merge>1</min_rows_to_fsync_after_merge>
    <!-- They also stay until it has been read back: a full disk can leave it broken. -->
    <old_parts_lifetime>15</old_parts_lifetime>
    <!-- Both cost time in every insert or merge, and no query of ours gains from them. -->
    <auto_statistics_types></auto_statistics_types>
    <write_marks_for_substreams_in_compact_parts>0</write_marks_for_substreams_in_compact_parts>
  </merge_tree>
</clickhouse>
