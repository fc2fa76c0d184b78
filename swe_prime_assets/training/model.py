"""Loading the model to tune, and writing the tuned one."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, PreTrainedModel
from transformers.integrations.deepspeed import unset_hf_deepspeed_config
from transformers.pytorch_utils import Conv1D

from swe_prime_assets.core.errors import UserError
from swe_prime_assets.core.settings.training import LoraSettings, TrainingSettings

ADAPTER = "_adapter"


def load_model(folder: Path, dtype: torch.dtype) -> PreTrainedModel:
    try:
        # On a GPU, transformers would download kernels from the hub and run them, and fail where it cannot.
        model, report = AutoModelForCausalLM.from_pretrained(
            folder, dtype=dtype, trust_remote_code=False, use_kernels=False, output_loading_info=True
        )
    except (OSError, SafetensorError) as error:
        raise UserError(f"Cannot load the weights in {folder} ({error}). Copy or download them again.") from error
    # transformers fills what is missing with random numbers, and only warns.
    if missing := sorted(report["missing_keys"]):
        raise UserError(
            f"The weights in {folder} lack {missing[0]}. Set `model.name` to a whole causal language model."
        )
    return model


def with_adapters(model: PreTrainedModel, lora: LoraSettings) -> nn.Module:
    """Adapters on every linear layer but the output. A MoE's routed experts and router are not such layers."""
    from peft import LoraConfig, get_peft_model

    layers = {name: module for name, module in model.named_modules() if isinstance(module, nn.Linear | Conv1D)}
    targets = [name for name, module in layers.items() if module is not model.get_output_embeddings()]
    config = LoraConfig(r=lora.rank, lora_alpha=lora.alpha, target_modules=targets, task_type="CAUSAL_LM")
    adapted: nn.Module = get_peft_model(model, config)
    return adapted


def save_model(tuned: dict[str, Tensor], base: Path, settings: TrainingSettings, dtype: torch.dtype, to: Path) -> None:
    """Put the tuned weights into a fresh copy of the base, which no engine has wrapped, sharded or cast."""
    unset_hf_deepspeed_config()
    model = load_model(base, dtype)
    if settings.lora:
        model = with_adapters(model, settings.lora)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            parameter.data = tuned[name].to("cpu", parameter.dtype)
    if settings.lora:
        model.save_pretrained(to / ADAPTER, save_embedding_layers=False)
        model = model.merge_and_unload()
    model.save_pretrained(to)
