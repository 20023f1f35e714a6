"""A small real language model, as a file for the `local` provider. Needs the `real-model` group."""

import json
import os
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"
CONTEXT_TOKENS = 8192
QUANTIZATION = gguf.GGMLQuantizationType.Q8_0
# The model's own template drops tools.
CHAT_TEMPLATE = Path(__file__).with_name("real_model_chat.jinja").read_text()


@dataclass(frozen=True)
class RealModel:
    path: Path

    @property
    def ref(self):
        return f"local/{self.path}"

    def config(self):
        """Config overrides that make this the bot's model."""
        model = {"id": str(self.path), "contextWindow": CONTEXT_TOKENS, "maxTokens": 256}
        return {
            "models": {"providers": {"local": {"models": [model]}}},
            "agents": {"defaults": {"model": self.ref}},
        }


# Conversion to GGUF, the only format that llama.cpp loads


def cached_gguf():
    """The first use downloads about 700 MB."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "threadwright-tests"
    path = cache / f"smollm2-360m-{zlib.crc32(CHAT_TEMPLATE.encode()):08x}-{QUANTIZATION.name}.gguf"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            draft = Path(scratch) / path.name
            _convert(draft)
            draft.replace(path)
    return path


def _download(filename):
    return Path(hf_hub_download(REPOSITORY, filename))


def _convert(destination):
    config = json.loads(_download("config.json").read_bytes())
    writer = gguf.GGUFWriter(destination, "llama")
    writer.add_chat_template(CHAT_TEMPLATE)
    writer.add_sampling_top_k(1)  # always the likeliest token
    _add_architecture(writer, config)
    _add_tokenizer(writer, config, json.loads(_download("tokenizer.json").read_bytes()))
    _add_weights(writer, config, _download("model.safetensors"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_architecture(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_tokenizer(writer, config, tokenizer):
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def _add_weights(writer, config, safetensors_path):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for source_name, weights in _read_tensors(safetensors_path):
        if "q_proj" in source_name:
            weights = _interleave_rotary_pairs(weights, config["num_attention_heads"])
        elif "k_proj" in source_name:
            weights = _interleave_rotary_pairs(weights, config["num_key_value_heads"])
        name = names.get_name(source_name, try_suffixes=(".weight",))
        if weights.ndim == 1:
            writer.add_tensor(name, weights)
        else:
            writer.add_tensor(name, gguf.quantize(weights, QUANTIZATION), raw_dtype=QUANTIZATION)


def _read_tensors(path):
    """Yield each tensor as float32. The file is a header's length, the header as JSON, then the data."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        header.pop("__metadata__", None)
        data_start = file.tell()
        for name, entry in header.items():
            assert entry["dtype"] == "BF16", f"{name} is {entry['dtype']}"
            start, end = entry["data_offsets"]
            file.seek(data_start + start)
            # numpy has no bfloat16, which is the upper half of a float32.
            upper_halves = np.frombuffer(file.read(end - start), "<u2").astype(np.uint32)
            yield name, (upper_halves << 16).view(np.float32).reshape(entry["shape"])


def _interleave_rotary_pairs(weights, heads):
    """Transformers pairs each row of a head with one half a head away; llama.cpp pairs neighbours."""
    halves = weights.reshape(heads, 2, -1, weights.shape[-1])
    return halves.transpose(0, 2, 1, 3).reshape(weights.shape)
