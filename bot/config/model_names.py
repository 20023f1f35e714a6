"""Turns what people call a model into "provider/id", within the allowlist."""

from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase

from bot.config.problems import KeyPath, Problems
from bot.config.providers import BUILT_IN, RESERVED, Provider
from bot.config.schema.agents import Defaults

_MODELS = ("agents", "defaults", "models")
_POLICY = ("agents", "defaults", "modelPolicy", "allow")


def provider_of(ref: str) -> str:
    return ref.partition("/")[0]


class ModelNames:
    def __init__(
        self,
        defaults: Defaults,
        providers: Mapping[str, Provider],
        usable: Collection[str],
        problems: Problems,
    ) -> None:
        """`usable` are the providers that have a key or need none."""
        self._providers = providers
        self._usable = usable
        self._problems = problems
        self._aliases: dict[str, str] = {}
        self.configured: list[str] = []  # by agents and the like, in order of appearance
        self._declared = [f"{each.id}/{model.id}" for each in providers.values() for model in each.models]
        self._offered = self._declared + [
            f"{name}/{built_in.default_model}"
            for name, built_in in BUILT_IN.items()
            if name in usable and built_in.default_model and not providers[name].models
        ]
        self._listed: list[str] = []
        for name, entry in defaults.models.items():
            self._list(name, entry.alias)
        self._policy = [
            self._pattern(name, (*_POLICY, n)) for n, name in enumerate(defaults.model_policy.allow)
        ]

    def find(self, name: str, *, only_named: bool = False) -> str | None:
        """With `only_named`, the config must name the model, or match it with a pattern in its allowlist."""
        ref = self._resolve(name)
        if ref is None or not self._allows(ref):
            return None
        # Otherwise an embedded model's name could have any file loaded, or any repository downloaded.
        if (only_named or self._is_embedded(ref)) and not self._is_named(ref):
            return None
        return ref if provider_of(ref) in self._usable or ref in self.configured + self._listed else None

    def require(self, name: str, path: KeyPath) -> str:
        """Resolves a name in the config. The `models` map always admits those; `modelPolicy` does not."""
        ref = self._resolve(name)
        if ref is None:
            self._report_unknown(name, path)
        elif self._policy and not self._allows(ref):
            self._problems.error(path, f"{ref} is outside modelPolicy.allow ({', '.join(self._policy)})")
        else:
            self.configured.append(ref)
        return ref or name

    def known(self) -> list[str]:
        return [ref for ref in self._named(*self._policy) if self.find(ref)]

    def patterns(self) -> list[str]:
        return [pattern for pattern in self._policy or self._listed if "*" in pattern]

    def first_usable(self) -> str | None:
        """Chooses the default model for a config that sets none. It then counts as named."""
        ref = next((ref for ref in self.known() if provider_of(ref) in self._usable), None)
        self.configured += [ref] if ref else []
        return ref

    def _is_named(self, ref: str) -> bool:
        """Of a model that is allowed: an allowlist names all that it admits."""
        return bool(self._policy or self._listed) or ref in self.configured or ref in self._declared

    def _is_embedded(self, ref: str) -> bool:
        provider = self._providers.get(provider_of(ref).lower())
        return provider is not None and provider.dialect == "embedded"

    def _named(self, *more: str) -> list[str]:
        refs = dict.fromkeys([*self.configured, *self._listed, *more, *self._offered])
        return [ref for ref in refs if "*" not in ref]

    def _allows(self, ref: str) -> bool:
        if not self._policy and (not self._listed or ref in self.configured):
            return True
        patterns = self._policy or self._listed
        return any(ref == pattern or fnmatchcase(ref.lower(), pattern.lower()) for pattern in patterns)

    def _resolve(self, name: str) -> str | None:
        name = name.strip()
        by_ref = None if self._is_an_id(name) else self._by_ref(name)
        return self._aliases.get(name.lower()) or by_ref or self._by_id(name)

    def _is_an_id(self, name: str) -> bool:
        """Whether a name such as nvidia/nemotron is the id of another provider's model."""
        provider = self._providers.get(provider_of(name).lower())
        if provider is None or not provider.is_built_in or provider.id in RESERVED:
            return False
        refs = self._offered if provider.id in self._usable else self._named()
        return any(ref.partition("/")[2].lower() == name.lower() for ref in refs)

    def _by_ref(self, name: str) -> str | None:
        provider_id, _, model_id = name.partition("/")
        provider = self._providers.get(provider_id.lower())
        embedded = self._is_embedded(name)
        well_formed = model_id.split() == [model_id] or (embedded and model_id.lower().endswith(".gguf"))
        if provider is None or not well_formed or "*" in model_id:
            return None
        for model in provider.models:
            if model.id.lower() == model_id.lower():
                return f"{provider.id}/{model.id}"
        # Makers release models faster than we do, so only a custom provider's list is complete.
        complete = provider.models and not provider.is_built_in and not embedded
        return None if complete else f"{provider.id}/{model_id}"

    def _by_id(self, name: str) -> str | None:
        refs = [ref for ref in self._named() if ref.partition("/")[2].lower() == name.lower()]
        refs = refs or [
            f"{provider_id}/{name}"
            for provider_id, built_in in BUILT_IN.items()
            if built_in.family and name.startswith(built_in.family)
        ]
        return self._by_ref(refs[0]) if len(refs) == 1 else None

    def _list(self, name: str, alias: str | None) -> None:
        ref = name if "*" in name else self._resolve(name)
        if ref is None:
            # It may be served only by OpenClaw. Keeping it keeps the allowlist from becoming empty.
            self._problems.warn(f"agents.defaults.models lists {name}, which no provider serves.")
        self._listed.append(ref or name)
        if ref and alias and self._aliases.setdefault(alias.lower(), ref) != ref:
            self._problems.error(
                (*_MODELS, name, "alias"), f"already stands for {self._aliases[alias.lower()]}"
            )

    def _pattern(self, name: str, path: KeyPath) -> str:
        ref = name if "*" in name else self._resolve(name)
        if ref is None:
            self._report_unknown(name, path)
        return ref or name

    def _report_unknown(self, name: str, path: KeyPath) -> None:
        if self._problems.concern(("models", "providers", provider_of(name))):
            return  # repairing the provider may be all that is needed
        choices = ", ".join([*self._aliases, *self._named()])
        self._problems.error(
            path,
            f'"{name}" is not a known model; write provider/id with a provider out of '
            + ", ".join(self._providers)
            + (f", or one of {choices}" if choices else ""),
        )
