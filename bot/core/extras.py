"""Libraries that only some people need."""

from importlib.util import find_spec

from storage.extras import how_to_install

_MODULES = {
    "browser": ("playwright",),
    "local": ("xllamacpp", "huggingface_hub"),
    "notify": ("apprise",),
}


def has_extra(extra: str) -> bool:
    return all(map(find_spec, _MODULES[extra]))


def lack_of(extra: str) -> str | None:
    """How to install the extra, unless it is installed."""
    return None if has_extra(extra) else f"it needs the {extra} extra; {how_to_install(extra)}"
