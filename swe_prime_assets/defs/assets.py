"""One Dagster asset for each stage. An asset asks the runner for its output, and reports it."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from swe_prime_assets.defs.checks import check_specs, up_to_date
from swe_prime_assets.defs.partitions import partitions_of
from swe_prime_assets.defs.report_server import link_to_report
from swe_prime_assets.defs.session import Session, as_failures
from swe_prime_assets.pipeline.graph import STAGES, Stage
from swe_prime_assets.pipeline.planner import Target


def asset_for(stage: Stage) -> dg.AssetsDefinition:
    @dg.asset(
        name=stage.name,
        group_name=stage.group,
        description=_description(stage),
        partitions_def=partitions_of(stage),
        deps=[_dependency(stage, STAGES[name]) for name in stage.upstream],
        check_specs=check_specs(stage),
        required_resource_keys={"session"},
    )
    def compute(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[Any]]:
        with as_failures():
            yield _result(context, context.resources.session, _target(context, stage))

    return compute


def _description(stage: Stage) -> str:
    if stage.name == "report":
        return stage.description + link_to_report()
    fills_in = "\n\nMaterializing it computes whatever it lacks above, though Dagster warns of missing upstream data."
    return stage.description + (fills_in if stage.inputs else "")


def _dependency(stage: Stage, upstream: Stage) -> dg.AssetDep:
    # Between different kinds of partition, Dagster's default would silently match them by name.
    crosses = upstream.partitioned_by not in (None, stage.partitioned_by)
    return dg.AssetDep(upstream.name, partition_mapping=dg.AllPartitionMapping() if crosses else None)


def _result(context: dg.AssetExecutionContext, session: Session, target: Target) -> dg.MaterializeResult[Any]:
    session.prepare(_selected(context))
    needed = session.planner.needed_for(target)
    if target not in needed:
        note = "This experiment's settings make no use of this asset."
        checks = [dg.AssetCheckResult(check_name=name, passed=True, description=note) for name in target.stage.checks]
        return dg.MaterializeResult(metadata={"notes": note}, check_results=[*checks, up_to_date(None)])
    # One run cannot select both dumps and experiments, and a user can select any asset, so fill in what is missing.
    for upstream in needed[:-1]:
        session.ensure(context.op_execution_context, upstream).raise_if_failed()
    return session.materialize(context.op_execution_context, target)


def _selected(context: dg.AssetExecutionContext) -> list[Target]:
    """All that the run materializes, in this step or another."""
    stages = (STAGES[key.path[-1]] for key in context.job_def.asset_layer.selected_asset_keys)
    return [_target(context, stage) for stage in stages]


def _target(context: dg.AssetExecutionContext, stage: Stage) -> Target:
    return Target(stage.name, context.partition_key if stage.partitioned_by else "")
