"""A small real language model behind an OpenAI-compatible endpoint. Needs the `real-model` group.

Run as a module, this file is the server's child process.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
import xllamacpp
from huggingface_hub import hf_hub_download

from tests.harness.bot_process import PROJECT_ROOT
from tests.harness.loopback import HOST

REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"
MODEL_ID = "smollm2-360m"
CONTEXT_TOKENS = 8192
QUANTIZATION = gguf.GGMLQuantizationType.Q8_0
# The model's own template drops tools.
CHAT_TEMPLATE = Path(__file__).with_name("real_model_chat.jinja")


@dataclass(frozen=True)
class RealModel:
    base_url: str
    api_key: str
    id: str = MODEL_ID

    def config(self):
        """Config overrides that make this the bot's model."""
        model = {"id": self.id, "name": self.id, "contextWindow": CONTEXT_TOKENS, "maxTokens": 256}
        provider = {"baseUrl": self.base_url, "apiKey": self.api_key, "models": [model]}
        return {
            "models": {"providers": {"real": provider}},
            "agents": {"defaults": {"model": f"real/{self.id}"}},
        }


@contextmanager
def serve_real_model():
    """Yield a RealModel once it is loaded. The first use downloads about 700 MB."""
    api_key = secrets.token_hex(16)
    command = [sys.executable, "-m", __name__, cached_gguf()]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, cwd=PROJECT_ROOT, text=True
        ) as server,
    ):
        try:
            print(api_key, file=server.stdin, flush=True)
            url = next((line.strip() for line in server.stdout if line.startswith("http://")), None)
            if url is None:
                log.seek(0)
                raise RuntimeError(f"The model server exited while starting:\n{log.read()}")
            yield RealModel(f"{url}/v1", api_key)
        finally:
            server.kill()


def _serve(model_path):
    """Read the API key from stdin, print the URL, and serve until the parent closes stdin or dies."""
    params = xllamacpp.CommonParams()
    params.model.path = model_path
    params.hostnames, params.port = [HOST], 0
    params.api_keys = [input()]
    params.chat_template = CHAT_TEMPLATE.read_text()
    params.sampling.temp = 0.0
    params.n_ctx, params.n_parallel = CONTEXT_TOKENS, 1
    # llama.cpp's threads spin while they wait for each other, which is ruinous on a busy machine.
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
    server = xllamacpp.Server(params)
    print(server.listening_address, flush=True)
    sys.stdin.read()


# Conversion to GGUF, the only format that llama.cpp loads


def cached_gguf():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "threadwright-tests"
    path = cache / f"{MODEL_ID}-{QUANTIZATION.name.lower()}.gguf"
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


if __name__ == "__main__":
    _serve(sys.argv[1])
