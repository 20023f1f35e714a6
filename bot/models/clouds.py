"""Signing in to Azure, AWS and Google Cloud, whose libraries block and are imported on first use."""

import asyncio
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from loguru import logger

from bot.config.clouds import Cloud
from bot.config.config import Provider
from bot.config.schema.models import CloudName
from bot.core.extras import lack_of
from bot.models.catalogue import Model
from bot.models.failures import Failure

_AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_TOKEN_TIMEOUT_SECONDS = 30


class _Vendor(NamedTuple):
    name: str
    extra: str
    how_to_sign_in: str


_AWS = _Vendor(
    "AWS", "bedrock", "set AWS_BEARER_TOKEN_BEDROCK, AWS_PROFILE, or AWS_ACCESS_KEY_ID and its secret"
)
_VENDORS: dict[CloudName, _Vendor] = {
    "azure": _Vendor("Azure", "azure", "set AZURE_OPENAI_API_KEY, or run `az login`"),
    "bedrock": _AWS,
    "bedrock-mantle": _AWS,
    "vertex": _Vendor(
        "Google Cloud",
        "vertex",
        "set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`",
    ),
}


class Tokens:
    """Gives an access token for Azure or Google Cloud, and renews it off the event loop."""

    def __init__(self, cloud: Cloud) -> None:
        sign_in = _azure_tokens if cloud.name == "azure" else _google_tokens
        self._source = cache(partial(sign_in, dict(cloud.variables)))  # a failed sign-in is tried again
        self._lock = asyncio.Lock()  # one renewal serves all requests, and takes only one thread

    async def get(self) -> str:
        async with self._lock:
            return await asyncio.to_thread(lambda: self._source()())


def _azure_tokens(variables: Mapping[str, str]) -> Callable[[], str]:
    require_extra("azure")
    from azure.identity import ClientSecretCredential, DefaultAzureCredential, get_bearer_token_provider

    match variables:
        case {"AZURE_TENANT_ID": tenant, "AZURE_CLIENT_ID": client, "AZURE_CLIENT_SECRET": secret}:
            return get_bearer_token_provider(ClientSecretCredential(tenant, client, secret), _AZURE_SCOPE)
    return get_bearer_token_provider(DefaultAzureCredential(), _AZURE_SCOPE)


def _google_tokens(variables: Mapping[str, str]) -> Callable[[], str]:
    require_extra("vertex")
    import google.auth
    from google.auth.transport.requests import Request

    credentials: Any
    if file := variables.get("GOOGLE_APPLICATION_CREDENTIALS"):
        # The warning is about files from strangers. This one is the admin's, and may be of any kind.
        warnings.filterwarnings("ignore", "The load_credentials_from_file method is deprecated")
        load: Any = google.auth.load_credentials_from_file  # it has no annotations
        credentials, _ = load(Path(file).expanduser(), [_GOOGLE_SCOPE])
    else:
        credentials, _ = google.auth.default([_GOOGLE_SCOPE])
    request = partial(Request(), timeout=_TOKEN_TIMEOUT_SECONDS)

    def token() -> str:
        if not credentials.valid:
            credentials.refresh(request)
        return str(credentials.token)

    return token


class AwsCredentials(NamedTuple):
    """What the SDKs sign with. Where all is None, they search AWS's usual places."""

    access_key: str | None = None
    secret_key: str | None = None
    session_token: str | None = None
    profile: str | None = None


def aws_credentials(cloud: Cloud, key: str | None) -> AwsCredentials:
    """An API key comes first, then access keys, then a profile. The SDKs refuse more than one."""
    if key:
        return AwsCredentials()
    require_extra(cloud.name)
    match variables := dict(cloud.variables):
        case {"AWS_ACCESS_KEY_ID": access_key, "AWS_SECRET_ACCESS_KEY": secret_key}:
            return AwsCredentials(access_key, secret_key, variables.get("AWS_SESSION_TOKEN"))
    return AwsCredentials(profile=variables.get("AWS_PROFILE"))


def require_extra(cloud: CloudName) -> None:
    vendor = _VENDORS[cloud]
    if lack := lack_of(vendor.extra):
        raise Failure("no_key", f"{vendor.name} cannot be used yet", advice=lack)


def no_credentials(cloud: Cloud) -> Failure:
    vendor = _VENDORS[cloud.name]
    problem = f"the credentials for {vendor.name} are missing, expired or refused"
    return Failure("no_key", problem, advice=vendor.how_to_sign_in)


def sign_in_failure(cloud: Cloud, error: Exception) -> Failure:
    """Sorts an error from a cloud's library. Its text may name accounts and files, so it is only logged."""
    name = _VENDORS[cloud.name].name
    causes = list(_causes(error))
    logger.warning("Signing in to {} failed: {}: {}", name, type(error).__name__, error)
    is_network = any(isinstance(each, OSError) and not each.filename for each in causes)
    if is_network or any(getattr(each, "retryable", False) for each in causes):
        return Failure(
            "unreachable", f"the sign-in service of {name} did not answer", advice="try again later"
        )
    return no_credentials(cloud)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def as_served(model: Model, provider: Provider) -> Model:
    """Returns the model under the id that its cloud wants, or raises `Failure` if it is not served there."""
    match provider.cloud and provider.cloud.name, provider.api:
        case "vertex", "openai-completions" if "/" not in model.id:
            return replace(model, id=f"google/{model.id}")
        case "bedrock", "anthropic-messages" if not ("anthropic." in model.id or model.id.startswith("arn:")):
            raise Failure(
                "unknown_model",
                f"{model.id} is not the id of a Claude model on Bedrock",
                advice="write it as in us.anthropic.claude-…, or use amazon-bedrock-mantle for other makers",
            )
    return model
