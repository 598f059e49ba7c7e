"""Responses that hold no reply, and whose fault they are."""

import re
from typing import Any

from harness.core.errors import Cutoff

_FULL_CONTEXT = re.compile(
    r"context[_ ](?:length|window|size)|maximum context|(?:prompt|input) is too long|too many (?:input )?tokens"
    r"|exceeds the maximum number of tokens|reduce the length",
    re.IGNORECASE,
)
_FILTERED = re.compile(r"content[_ ](?:filter|policy|management policy)", re.IGNORECASE)


class Failure(Exception):
    """A response that holds no reply, and is not the agent's doing."""

    def __init__(self, status: int, message: str, code: str = "") -> None:
        super().__init__(status, message, code)
        self.status = status
        self.message = message
        self.code = code
        self.retry_after = 0.0  # the seconds that the server asks us to wait


def failure_of(status: int, error: Any) -> Failure:
    details = error if isinstance(error, dict) else {"message": error}
    message = str(details.get("message") or details.get("detail") or "no reason was given")[:500]
    code = " ".join(str(details[key]) for key in ("type", "code", "status") if details.get(key))
    return Failure(details["code"] if status == 200 and type(details.get("code")) is int else status, message, code)


def refusal_or_failure(status: int, error: Any) -> Exception:
    failure = failure_of(status, error)
    if failure.status in (200, 400, 413, 422) and "rate_limit" not in failure.code:
        for reason, wording in (("context", _FULL_CONTEXT), ("refusal", _FILTERED)):
            if wording.search(f"{failure.code} {failure.message}"):
                return Cutoff(reason, failure.message)
    return failure
