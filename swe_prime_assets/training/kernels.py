"""Faster ways to the same numbers."""

from functools import cache, partial

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import create_selective_checkpoint_contexts
from transformers import PreTrainedModel

from swe_prime_assets.core.settings.training import TrainingSettings

_ATTENTION = [
    torch.ops.aten._scaled_dot_product_cudnn_attention.default,
    torch.ops.aten._scaled_dot_product_efficient_attention.default,
    torch.ops.aten._scaled_dot_product_flash_attention.default,
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default,
]

# Smaller layers lose more in the detour than they gain.
_LARGE_WEIGHT = 2**16


def enable_checkpointing(model: PreTrainedModel, settings: TrainingSettings) -> None:
    """Compute each layer again in the backward pass, or all of it but the attention."""
    keeping = {"context_fn": partial(create_selective_checkpoint_contexts, _ATTENTION)}
    model.activation_checkpointing_enable({"use_reentrant": False, **(keeping if settings.keep_attention else {})})


@cache
def autocast_experts(device: str) -> None:
    """Autocast passes over the product that MoE experts use, which would leave most of the work in fp32."""
    torch.library.register_autocast("aten::_grouped_mm", device, torch.bfloat16)


def mkl_is_slow() -> bool:
    """torch multiplies fp32 matrices with MKL, which reaches half of oneDNN's speed on AMD processors with AVX-512."""
    cpu = torch.cpu.get_capabilities()
    return bool(cpu.get("avx512_f") and "AMD" in cpu.get("cpu_name", "") and torch.backends.mkldnn.is_available())


def multiply_with_onednn(model: nn.Module) -> None:
    for layer in model.modules():
        if type(layer) is nn.Linear and layer.in_features * layer.out_features >= _LARGE_WEIGHT:
            layer.forward = partial(_linear_as_convolution, layer)  # type: ignore[method-assign]


def _linear_as_convolution(layer: nn.Linear, states: Tensor) -> Tensor:
    image = states.reshape(1, 1, -1, layer.in_features).permute(0, 3, 1, 2)
    # Dilation means nothing to a 1x1 kernel, but it makes torch choose oneDNN.
    image = nn.functional.conv2d(image, layer.weight[:, :, None, None], layer.bias, dilation=2)
    return image.permute(0, 2, 3, 1).reshape(*states.shape[:-1], layer.out_features)
