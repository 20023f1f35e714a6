"""Libraries that only some people need."""

from importlib.util import find_spec

from storage.extras import how_to_install

_MODULES = {
    "azure": ("azure", "azure.identity"),  # a package comes first, or looking inside it would raise
    "bedrock": ("boto3", "botocore"),
    "browser": ("playwright",),
    "local": ("xllamacpp", "huggingface_hub"),
    "notify": ("apprise",),
    "vertex": ("google", "google.auth", "requests"),
    "voice": ("faster_whisper", "av"),
}


def has_extra(extra: str) -> bool:
    return all(map(find_spec, _MODULES[extra]))


def lack_of(extra: str) -> str | None:
    """How to install the extra, unless it is installed."""
    return None if has_extra(extra) else f"it needs the {extra} extra; {how_to_install(extra)}"
