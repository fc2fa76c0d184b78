"""Reading Dagster's record of a partition, and adding to it from outside the asset's own step.

Dagster has no public call for verdicts: it takes one without a run for each partition, and fails on the next.
"""

from typing import Any

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData
from dagster._core.event_api import PartitionKeyFilter

from swe_prime_assets.pipeline.graph import STAGES
from swe_prime_assets.pipeline.planner import Target

_NONE = "NULL"


def latest_materialization(instance: dg.DagsterInstance, target: Target) -> dg.EventLogRecord | None:
    partitions = [target.partition] if target.partition else None
    wanted = dg.AssetRecordsFilter(dg.AssetKey(target.asset), asset_partitions=partitions)
    return next(iter(instance.fetch_materializations(wanted, limit=1).records), None)


def report_result(context: dg.OpExecutionContext, target: Target, result: dg.MaterializeResult[Any]) -> None:
    """Leave the same record as the target's own step would."""
    assert result.data_version
    versions = {"data_version": result.data_version.value, "data_version_is_user_provided": "true"}
    provenance = versions | {"code_version": context.run_id} | _inputs_seen(context.instance, target)
    tags = {f"dagster/{name}": value for name, value in provenance.items()}
    context.log_event(dg.AssetMaterialization(target.asset, None, result.metadata, target.partition or None, tags))
    for verdict in result.check_results:
        report_check(context.instance, target, verdict, context.run_id)


def _inputs_seen(instance: dg.DagsterInstance, target: Target) -> dict[str, str]:
    """Without these, Dagster calls a partition "Unsynced" once anything above it is materialized again, unchanged."""
    tags = {}
    for asset in target.stage.upstream:
        shares_partitions = STAGES[asset].partitioned_by == target.stage.partitioned_by
        latest = latest_materialization(instance, Target(asset, target.partition if shares_partitions else ""))
        known = (latest and latest.asset_materialization and latest.asset_materialization.tags) or {}
        tags[f"input_data_version/{asset}"] = known.get("dagster/data_version", _NONE)
        tags[f"input_event_pointer/{asset}"] = str(latest.storage_id) if latest else _NONE
    return tags


def report_check(instance: dg.DagsterInstance, target: Target, result: dg.AssetCheckResult, run_id: str) -> bool:
    """Add or replace a run's verdict. It must name the latest materialization, so False if there is none."""
    if (latest := latest_materialization(instance, target)) is None:
        return False
    evaluation = dg.AssetCheckEvaluation(
        dg.AssetKey(target.asset),
        str(result.check_name),
        result.passed,
        target_materialization_data=AssetCheckEvaluationTargetMaterializationData(
            storage_id=latest.storage_id, run_id=latest.run_id, timestamp=latest.timestamp
        ),
        severity=result.severity,
        description=result.description,
        partition=target.partition or None,
    )
    event = dg.DagsterEvent(dg.DagsterEventType.ASSET_CHECK_EVALUATION.value, "", event_specific_data=evaluation)
    instance.report_dagster_event(event, run_id)
    return True


def revise_check(instance: dg.DagsterInstance, target: Target, result: dg.AssetCheckResult) -> bool:
    """Replace the latest verdict, which is the one that the UI shows. False if there is none, or it says the same."""
    key = dg.AssetCheckKey(dg.AssetKey(target.asset), str(result.check_name))
    partition = PartitionKeyFilter(key=target.partition or None)
    history = instance.event_log_storage.get_asset_check_execution_history(key, 1, partition_filter=partition)
    if not history or getattr(history[0].evaluation, "description", None) == result.description:
        return False
    return report_check(instance, target, result, history[0].run_id)
