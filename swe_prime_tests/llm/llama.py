"""SmolLM2 behind llama.cpp's server, on loopback."""

import json
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import gguf
import numpy as np
import safetensors
from huggingface_hub import snapshot_download

from swe_prime_tests.waiting import answers, until
from swe_prime_tests.workspaces import SMOLLM

_EIGHT_BITS = gguf.GGMLQuantizationType.Q8_0


def write_gguf(file):
    """conda-forge's llama.cpp has no converter."""
    folder = Path(snapshot_download(SMOLLM, allow_patterns=["config.json", "tokenizer*", "model.safetensors"]))
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    _add_tokenizer(writer, folder)
    _add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _add_weights(writer, folder, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in safetensors.deserialize((folder / "model.safetensors").read_bytes()):
        # NumPy has no bfloat16, which is the upper half of a float32.
        weights = (np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16).view(np.float32)
        weights = weights.reshape(tensor["shape"])
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp wants each head's two rotary halves interleaved.
            weights = weights.reshape(count, 2, -1, weights.shape[-1]).swapaxes(1, 2).reshape(weights.shape)
        name = names.get_name(name, try_suffixes=[".weight"])
        if weights.ndim == 2:
            writer.add_tensor(name, gguf.quantize(weights, _EIGHT_BITS), raw_dtype=_EIGHT_BITS)
        else:
            writer.add_tensor(name, weights)


@contextmanager
def serving(program, model, context):
    """Yields the server's address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--offline", "--host", "127.0.0.1", "--port", port, "-c", context, "--parallel", 1, "--threads", 1]
    with (
        model.with_suffix(".log").open("w") as log,
        subprocess.Popen([program, "-m", model, *map(str, options)], stdout=log, stderr=log) as process,
    ):
        try:
            until(lambda: process.poll() is not None or answers(f"http://127.0.0.1:{port}/health"))
            assert process.poll() is None, Path(log.name).read_text()
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
