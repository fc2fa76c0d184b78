"""What the tuned weights need beside them: the tokenizer, the stop tokens and a model card."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path

import yaml

from swe_prime_assets.core.hub import Remote
from swe_prime_assets.dataset.tokenizer import STOP_TOKENS_FILE
from swe_prime_assets.store.output import Output, Recipe

_CARD = """---
{header}---

# {name}, tuned on selected segments

Fine-tuned by swe-prime {version} on coding-agent runs, with loss on the assistant tokens of selected segments only.
It took {steps:,} steps over {selected_tokens:,} selected tokens, and ended at a loss of {final_loss:.4f}.
The base model's licence applies.

## Lineage

Keys name folders of the workspace's store. Inputs are named by the hash of their content.

```yaml
{lineage}```
"""


def add_tokenizer(tokenizer: Path, model: Path) -> None:
    """Copy the dataset's tokenizer and chat template, and make generation stop where the trained turns do."""
    shutil.copytree(tokenizer, model, dirs_exist_ok=True, ignore=shutil.ignore_patterns(STOP_TOKENS_FILE))
    file = model / "generation_config.json"
    generation = json.loads(file.read_bytes())
    own = generation.get("eos_token_id", [])
    stops = [*json.loads((tokenizer / STOP_TOKENS_FILE).read_bytes()), *(own if isinstance(own, list) else [own])]
    generation["eos_token_id"] = list(dict.fromkeys(stops))
    # With this mark, transformers may rebuild the file's values from the model's config.
    generation.pop("_from_model_config", None)
    file.write_text(json.dumps(generation, indent=2) + "\n")


def model_card(base: Path | Remote, recipe: Recipe, dataset: Output, figures: dict[str, int | float]) -> str:
    header = {"library_name": "transformers", "pipeline_tag": "text-generation", "tags": ["swe-prime", "sft"]}
    if isinstance(base, Remote):
        header["base_model"] = base.repo
    lineage = {
        recipe.asset: _origin(recipe),
        dataset.manifest.recipe.asset: _origin(dataset.manifest.recipe) | {"figures": dataset.manifest.figures},
    }
    return _CARD.format(
        header=yaml.safe_dump(header),
        name=base.repo if isinstance(base, Remote) else "A local model",
        version=version("swe-prime"),
        lineage=yaml.safe_dump(lineage, sort_keys=False),
        **figures,
    )


def _origin(recipe: Recipe) -> dict[str, object]:
    return {"key": recipe.key, "settings": recipe.settings, "inputs": recipe.inputs}
