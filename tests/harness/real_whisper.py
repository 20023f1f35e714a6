"""OpenAI's Whisper weights in CTranslate2's format. Needs the `real-model` group.

CTranslate2's own converter would need PyTorch.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from ctranslate2.specs import WhisperSpec
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer


def cached_whisper(size="tiny"):
    """Return the model's folder. The first use of `tiny` downloads about 150 MB."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "threadwright-tests"
    folder = cache / f"whisper-{size}"
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            (draft := Path(scratch) / folder.name).mkdir()
            _convert(lambda name: Path(hf_hub_download(f"openai/whisper-{size}", name)), draft)
            draft.replace(folder)
    return folder


def _convert(download, folder):
    config, generation = (
        json.loads(download(f"{it}.json").read_bytes()) for it in ("config", "generation_config")
    )
    shape = [
        config[f"{part}_{it}"] for part in ("encoder", "decoder") for it in ("layers", "attention_heads")
    ]
    spec = WhisperSpec(*shape)
    _add_weights(spec, load_file(download("model.safetensors")))
    tokenizer = Tokenizer.from_file(str(shutil.copy(download("tokenizer.json"), folder)))
    spec.register_vocabulary([tokenizer.id_to_token(number) for number in range(config["vocab_size"])])
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.alignment_heads = generation["alignment_heads"]
    spec.config.lang_ids = sorted(generation["lang_to_id"].values())
    spec.validate()
    spec.optimize(quantization="float16")
    spec.save(str(folder))


def _add_weights(spec, tensors):
    def linear(target, *names):
        """Several layers become one. The attention's keys have no bias."""
        weights = [tensors[f"{name}.weight"] for name in names]
        biases = [tensors.get(f"{name}.bias", np.zeros(len(weights[0]), np.float32)) for name in names]
        target.weight, target.bias = np.concatenate(weights), np.concatenate(biases)

    def norm(target, name):
        target.gamma, target.beta = tensors[f"{name}.weight"], tensors[f"{name}.bias"]

    def attention(target, name, *groups):
        norm(target.layer_norm, f"{name}_layer_norm")
        for layer, group in zip(target.linear, (*groups, ["out"]), strict=True):
            linear(layer, *(f"{name}.{it}_proj" for it in group))

    for part, stack in (("model.encoder", spec.encoder), ("model.decoder", spec.decoder)):
        stack.position_encodings.encodings = tensors[f"{part}.embed_positions.weight"]
        norm(stack.layer_norm, f"{part}.layer_norm")
        for number, layer in enumerate(stack.layer):
            name = f"{part}.layers.{number}"
            attention(layer.self_attention, f"{name}.self_attn", "qkv")
            if stack is spec.decoder:
                attention(layer.attention, f"{name}.encoder_attn", "q", "kv")
            norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
            linear(layer.ffn.linear_0, f"{name}.fc1")
            linear(layer.ffn.linear_1, f"{name}.fc2")
    linear(spec.encoder.conv1, "model.encoder.conv1")
    linear(spec.encoder.conv2, "model.encoder.conv2")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = tensors[
        "model.decoder.embed_tokens.weight"
    ]
