"""The schedule that follows new revisions of remote dumps. It moves their pins, and the sensor does the rest."""

import dagster as dg

from swe_prime_assets.core.errors import UserError
from swe_prime_assets.core.hub import Remote, latest_commit
from swe_prime_assets.core.workspace import Workspace
from swe_prime_assets.defs.session import as_failures
from swe_prime_assets.pipeline.planner import Planner


@dg.op(required_resource_keys={"session"})
def move_pins_of_dumps(context: dg.OpExecutionContext) -> None:
    with as_failures():
        planner = context.resources.session.planner
        for remote in _revised(planner):
            planner.pins.pin(remote, refresh=True)
            context.log.info(f"Pinned {planner.pins.get(remote)}")


@dg.job(description="Pin the remote dumps of experiments with `auto` to their newest revisions.")
def move_pins() -> None:
    move_pins_of_dumps()


@dg.schedule(
    job=move_pins,
    cron_schedule="0 * * * *",
    default_status=dg.DefaultScheduleStatus.RUNNING,
    description="Looks for new revisions of the remote dumps of experiments with `auto`.",
)
def check_remote_dumps() -> dg.RunRequest | dg.SkipReason:
    try:
        revised = _revised(Planner(Workspace.find()))
    except UserError as error:
        return dg.SkipReason(str(error))
    return dg.RunRequest() if revised else dg.SkipReason("No dump of an experiment with `auto` has a new revision.")


def _revised(planner: Planner) -> list[Remote]:
    """One that cannot be reached does not hold up the others."""
    revised, errors = [], []
    for remote in _followed(planner):
        try:
            if (pinned := planner.pins.get(remote)) and pinned != remote and pinned.revision != latest_commit(remote):
                revised.append(remote)
        except UserError as error:
            errors.append(error)
    if errors and not revised:
        raise errors[0]
    return revised


def _followed(planner: Planner) -> list[Remote]:
    settings = planner.settings
    automatic = (experiment for experiment in settings.experiments.values() if experiment.auto)
    paths = (settings.dumps[dump].path for experiment in automatic for dump in settings.dumps_of(experiment))
    return list(dict.fromkeys(path for path in paths if isinstance(path, Remote)))
