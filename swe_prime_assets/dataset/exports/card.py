"""The dataset card of an export: its sources, settings and counts."""

from collections import Counter
from importlib.metadata import version

import yaml

from swe_prime_assets.dataset.exports.source import Source

_CARD = """---
{header}---

# Coding-agent runs with loss masks, for {trainer}

{runs:,} runs, selected and masked by swe-prime {version}. A whole run is context, and only the assistant's turns in
selected segments carry loss. Rows are in the order of `trajectory_id`. The terms of the sources below apply.

{usage}

## Sources

```yaml
{sources}```

## Counts

Tokens are counted with the tokenizer and chat template under `masked_dataset` below.

```yaml
{counts}```

## Settings

A local file or folder is named by a hash of its content.

```yaml
{settings}```
"""


def card(source: Source, trainer: str, data: str, usage: list[str]) -> str:
    manifest = source.dataset.manifest
    header = {
        "task_categories": ["text-generation"],
        "tags": ["swe-prime", "sft"],
        "configs": [{"config_name": "default", "data_files": data}],
    }
    figures = {name: count for name, count in manifest.figures.items() if name != "tokenized"}
    return _CARD.format(
        header=_yaml(header),
        trainer=trainer,
        runs=figures["runs"],
        version=version("swe-prime"),
        usage="\n\n".join(usage),
        sources=_yaml(source.origins),
        counts=_yaml(figures | {"left_out": _left_out(source), "content_hash": manifest.content_hash}),
        settings=_yaml(_settings(source)),
    )


def _left_out(source: Source) -> dict[str, int]:
    of_runs = (output.manifest for output in source.lineage if output.manifest.recipe.asset != "tasks")
    return dict(sum((Counter(manifest.excluded) for manifest in of_runs), Counter()))


def _settings(source: Source) -> list[dict[str, object]]:
    """As they count in the keys, which leaves out addresses and local paths."""
    recipes = (output.manifest.recipe for output in source.lineage)
    return [{recipe.asset: recipe.settings} for recipe in recipes if recipe.settings]


def _yaml(value: object) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True, width=1 << 20)
