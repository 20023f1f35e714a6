"""The file behind a `local/…` model: where it is, how it gets here, and whether it fits."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from bot.core.errors import UserError
from bot.core.extras import has_extra
from storage.extras import how_to_install

DEFAULT_MODEL = "local/unsloth/Qwen3.5-4B-GGUF"  # docs/models.md says why
DEFAULT_DOWNLOAD_BYTES = 2_740_937_888

_USUAL_QUANTIZATION = "Q4_K_M"
_DEFAULT_WORKING_BYTES = 3_000_000_000  # its context, llama.cpp's buffers, the bot and the system
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_PART = re.compile(r"-\d{5}-of-(\d{5})(?=\.gguf$)")


class Unavailable(UserError):
    """The two clauses stay apart, because a fallback's notice quotes only the first."""

    def __init__(self, problem: str, advice: str) -> None:
        super().__init__(f"{problem}; {advice}.")
        self.problem, self.advice = problem, advice


def is_installed() -> bool:
    return has_extra("local")


def require_installed(ref: str) -> None:
    if not is_installed():
        raise Unavailable(f"{ref} needs the local extra", how_to_install("local"))


def fits_in_memory() -> bool:
    """Whether this machine can run the default model."""
    return _memory_bytes() >= DEFAULT_DOWNLOAD_BYTES + _DEFAULT_WORKING_BYTES


def fetch(ref: str) -> Path:
    """The model's GGUF file. Unless it is here already, it is downloaded with a progress bar on stderr."""
    name = ref.partition("/")[2]
    if name.lower().endswith(".gguf"):
        path = Path(os.path.expanduser(name)).absolute()  # noqa: PTH111 (Path's raises for an unknown user)
        if not os.path.isfile(path):  # noqa: PTH113 (Path's raises for a closed folder)
            raise Unavailable(
                f"{ref} was not found at {path}", "correct the path, which is written local//… if absolute"
            )
        _require_room(ref, path.stat().st_size)
        return path
    require_installed(ref)
    repository, _, quantization = name.partition(":")
    return _cached(repository, quantization) or _download(ref, repository, quantization)


def _cached(repository: str, quantization: str) -> Path | None:
    """Asks nobody, so a model that is here starts offline and never changes by itself."""
    from huggingface_hub.constants import HF_HUB_CACHE

    for snapshot in Path(HF_HUB_CACHE, f"models--{repository.replace('/', '--')}").glob("snapshots/*"):
        names = [path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*.gguf") if path.exists()]
        if parts := choose_files(names, quantization):
            return snapshot / parts[0]
    return None


def _download(ref: str, repository: str, quantization: str) -> Path:
    import httpx2
    from huggingface_hub import hf_hub_download, list_repo_tree
    from huggingface_hub.hf_api import RepoFile

    try:
        listing = list_repo_tree(repository, recursive=True)
        sizes = {each.path: each.size for each in listing if isinstance(each, RepoFile)}
        if not (parts := choose_files(sizes, quantization)):
            raise Unavailable(
                f"{ref} has no single {quantization or _USUAL_QUANTIZATION} file in the GGUF format",
                "name a GGUF repository and one of its quantizations, as in local/owner/name-GGUF:Q8_0",
            )
        _require_room(ref, sum(sizes[part] for part in parts))
        paths = [hf_hub_download(repository, part) for part in parts]
    except (httpx2.HTTPError, OSError, RuntimeError, ValueError) as error:
        reason, advice = _why_not_downloaded(error)
        raise Unavailable(f"{ref} could not be downloaded, as {reason}", advice) from error
    return Path(paths[0])


def _why_not_downloaded(error: BaseException) -> tuple[str, str]:
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError

    by_hand = "or get the GGUF file another way and name it as local/<path>"
    match error:
        case HFValidationError():
            return "that is no repository's name", "write local/owner/name, or a path that ends in .gguf"
        case HfHubHTTPError(response=response) if response.status_code in (401, 403, 404):
            refusal = f"Hugging Face refused it ({response.status_code})"
            return refusal, f"check the name, set HF_TOKEN if it needs a login, {by_hand}"
        case BaseException(__cause__=HfHubHTTPError() as cause):
            return _why_not_downloaded(cause)
        case OSError(strerror=str(reason)) if not isinstance(error, ConnectionError):
            return f"it could not be saved ({reason})", "make room, or set HF_HOME to another folder"
    return "Hugging Face did not deliver it", f"check the connection and try again, {by_hand}"


def choose_files(names: Collection[str], quantization: str) -> list[str]:
    """All parts of the one model that is meant, in order, or none."""
    models: dict[str, list[str]] = {}
    for name in sorted(names):
        if name.endswith(".gguf") and "mmproj" not in name.lower():  # those are encoders for images
            models.setdefault(_PART.sub("", name), []).append(name)
    wanted = re.compile(rf"(^|[-./]){re.escape(quantization or _USUAL_QUANTIZATION)}\.gguf$", re.IGNORECASE)
    matches = [name for name in models if wanted.search(name)]
    if not matches and not quantization and len(models) == 1:
        matches = list(models)
    if not matches:
        return []
    parts = models[min(matches, key=len)]  # longer names are variants
    split = _PART.search(parts[0])
    return parts if len(parts) == (int(split[1]) if split else 1) else []


def _require_room(ref: str, size: int) -> None:
    if size > (memory := _memory_bytes()):
        raise Unavailable(
            f"{ref} needs over {size / 1e9:.1f} GB of memory, and this machine has {memory / 1e9:.1f} GB",
            "choose a smaller model",
        )


def _memory_bytes() -> int:
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):  # no container, or "max"
        return min(installed, int(_CONTAINER_LIMIT.read_text()))
    return installed
