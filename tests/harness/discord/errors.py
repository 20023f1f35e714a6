"""Discord's error responses."""

from enum import Enum

from tests.harness.loopback import json_response


class Code(Enum):
    """Each error's HTTP status and JSON code."""

    UNAUTHORIZED = 401, 0
    NO_SUCH_ROUTE = 404, 0
    UNKNOWN_CHANNEL = 404, 10003
    UNKNOWN_MEMBER = 404, 10007
    UNKNOWN_MESSAGE = 404, 10008
    UNKNOWN_USER = 404, 10013
    UNKNOWN_WEBHOOK = 404, 10015
    UNKNOWN_INTERACTION = 404, 10062
    REQUEST_TOO_LARGE = 413, 40005
    ALREADY_ACKNOWLEDGED = 400, 40060
    MISSING_ACCESS = 403, 50001
    NOT_THE_AUTHOR = 403, 50005
    EMPTY_MESSAGE = 400, 50006
    CANNOT_MESSAGE_USER = 403, 50007
    NOT_A_TEXT_CHANNEL = 400, 50008
    MISSING_PERMISSIONS = 403, 50013
    WRONG_CHANNEL_TYPE = 400, 50024
    INVALID_FORM_BODY = 400, 50035
    THREAD_ARCHIVED = 400, 50083
    THREAD_ALREADY_CREATED = 400, 160004
    THREAD_LOCKED = 403, 160005


class ApiError(Exception):
    def __init__(self, code, detail=None):
        super().__init__(detail or code.name.replace("_", " ").capitalize())
        self.code = code

    def response(self):
        return error_response(*self.code.value, str(self))


def error_response(status, code, message):
    return json_response({"code": code, "message": message}, status)


def rate_limited(retry_after, *, is_global=False):
    body = {"message": "You are being rate limited.", "retry_after": retry_after, "global": is_global}
    # Without Via, discord.py takes a 429 for a Cloudflare ban and does not retry.
    return json_response(body, 429, {"Via": "1.1 loopback", "Retry-After": str(retry_after)})


def require(condition, code, detail=None):
    if not condition:
        raise ApiError(code, detail)
