"""What a manifest tells of how its output was made, beyond the recipe."""

import os
from pathlib import Path

from swe_prime_assets.pipeline.planner import Planner, Target
from swe_prime_assets.store.output import Origin, Output
from swe_prime_assets.store.software import installed_versions

_INSTALLED = Path(__file__).parents[2]


def origin_of(planner: Planner, target: Target, above: dict[str, Output]) -> Origin:
    return Origin(
        sources={name: _place(path, planner.workspace.root) for name, path in planner.sources(target, Path).items()},
        upstream={name: output.manifest.recipe for name, output in above.items()},
        versions=installed_versions(),
    )


def _place(path: Path, root: Path) -> str:
    """Within the workspace or, as with the default prompts, the installed package."""
    place = next((path.relative_to(base) for base in (root, _INSTALLED) if path.is_relative_to(base)), path)
    return os.fsencode(place).decode(errors="backslashreplace")
