# Relative folders let `dagster dev` and the command line share one history, wherever the workspace is.
storage:
  sqlite:
    base_dir: data/store/dagster
local_artifact_storage:
  module: dagster.core.storage.root
  class: LocalArtifactStorage
  config:
    base_dir: data/store/dagster
compute_logs:
  module: dagster.core.storage.local_compute_log_manager
  class: LocalComputeLogManager
  config:
    base_dir: data/store/dagster/logs
concurrency:
  runs:
    # A run uses every core, and one that waits for the GPU keeps its place. So a backfill must leave room for others.
    max_concurrent_runs: 10
    tag_concurrency_limits:
      - key: dagster/backfill
        value: {applyLimitPerUniqueValue: true}
        limit: 4
run_queue:
  dequeue_interval_seconds: 1
run_monitoring:
  enabled: true  # fails a run whose process died before it started
retention:
  sensor:
    purge_after_days: {skipped: 1}
telemetry:
  enabled: false
nux:
  enabled: false
