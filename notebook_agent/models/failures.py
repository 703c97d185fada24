"""What a server's complaint means: wait, send less, or stop and tell the person what to do."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from ..runtime.model import ModelError
from .providers import Endpoint

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceeds the context window|maximum context length|prompt is too long"
    r"|exceed context limit|input token count.*exceeds the maximum|reduce the length of the messages"
    r"|request.too.large|prompt_too_long|exceed_context_size_error|exceeds the available context size"
    r"|(greater|longer) than the context length"
)
_NO_CREDIT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|spend_limit_(exceeded|reached)|credit balance is too low"
    r'|"quotaid": "[^"]*perday'
)
_BAD_KEY = re.compile(r"invalid_api_key|authentication_error|api_key_invalid|valid api key|api key not valid")
_NO_MODEL = re.compile(
    r"model_not_found|deploymentnotfound|invalid.model|not a valid model|model not exist|unknown model"
)
_OUR_FAULT = re.compile(r"invalid_request|invalid_prompt|invalid_image|permission_error|not_found_error")


class Complaint(ModelError):
    """An error that the server put into words. `said` is all of them, in lower case and without the key."""

    said = ""
    about_form = False
    """Whether the same request, written another way, might be accepted."""


def complaint(
    endpoint: Endpoint, model: str, status: int | None, body: Any, headers: Mapping[str, str]
) -> Complaint:
    """`status` is None for an error that arrived inside a stream."""
    error = _unwrap(body)
    said = scrub(json.dumps(body, ensure_ascii=False), endpoint).lower()
    words = " ".join(scrub(_words(error), endpoint).split())[:400].rstrip(".") or "no reason given"
    cause = f"{words} (HTTP {status})" if status else words
    if status is None and isinstance(error, dict):
        code = error.get("code")
        status = code if isinstance(code, int) and 400 <= code < 600 else None
    provider, where = endpoint.provider, endpoint.shown

    if "tool_use_failed" in said:  # It quotes the model's own words, which must not be read as the server's.
        return Complaint(f"{where} rejected the call that the model wrote: {cause}.", "retry")
    if status == 413 or _OVERFLOW.search(said) or _over_a_whole_minute(status, headers):
        result = Complaint(f"The request is too long for {model}: {cause}.", "overflow")
    elif status == 402 or _NO_CREDIT.search(said):
        result = Complaint(f"{where} reports no credit or quota left: {cause}. Add some, or change model.")
    elif status == 401 or _BAD_KEY.search(said):
        problem = "rejected the key" if endpoint.key else "needs a key"
        step = (
            f"Set {provider.key_variable} to a valid key" if provider.key_variable else "Restart the kernel"
        )
        result = Complaint(f"{where} {problem}: {cause}. {step} and ask again.")
    elif status == 404 or _NO_MODEL.search(said):
        step = f"Run `ollama pull {model}`, or check" if endpoint.ollama else "Check"
        result = Complaint(f"{where} does not serve {model}: {cause}. {step} the model's name and the URL.")
    elif _is_transient(status, said):
        result = Complaint(f"{where} failed: {cause}.", "retry", _retry_after(headers, said))
    elif status and status < 400:
        result = Complaint(f"{where} redirects elsewhere (HTTP {status}). Set the URL that it points to.")
    else:
        step = "Check the key's rights" if status == 403 else "Check the model's options"
        result = Complaint(f"{where} refused the request: {cause}. {step}, or change model.")
    result.said = said
    result.about_form = result.kind != "overflow" and status in (None, 400, 404, 415, 422, 500)
    return result


def unreachable(endpoint: Endpoint, error: BaseException, *, answered_before: bool) -> ModelError:
    """A server that has answered may be restarting. One that never has is probably not there."""
    cause = f"Cannot connect to {endpoint.shown}: {describe(error, endpoint)}."
    if answered_before:
        return ModelError(cause, "retry")
    step = "Start the server" if endpoint.loopback else "Check the network and any proxy"
    return ModelError(f"{cause} {step}, or correct {endpoint.provider.url_variable or 'the URL'}.")


def describe(error: BaseException, endpoint: Endpoint) -> str:
    return scrub(str(error), endpoint).rstrip(".") or type(error).__name__


def scrub(text: str, endpoint: Endpoint) -> str:
    if not endpoint.key:
        return text
    # A placeholder key such as "x" must not be cut out of the middle of words.
    pattern = re.escape(endpoint.key) if len(endpoint.key) >= 8 else rf"\b{re.escape(endpoint.key)}\b"
    return re.sub(pattern, "[key]", text)


def _unwrap(body: Any) -> Any:
    if isinstance(body, list) and body:
        body = body[0]
    return (body.get("error") or body) if isinstance(body, dict) else body


def _words(error: Any) -> str:
    if not isinstance(error, dict):
        return str(error or "")
    message = error.get("message") or error.get("detail") or error
    words = message if isinstance(message, str) else json.dumps(message, ensure_ascii=False)
    metadata = error.get("metadata")
    upstream = metadata.get("raw") if isinstance(metadata, dict) else None
    return f"{words}: {upstream}" if upstream else words


def _is_transient(status: int | None, said: str) -> bool:
    if status is None:
        return not _OUR_FAULT.search(said)
    return status in (408, 409, 429) or status >= 500


def _over_a_whole_minute(status: int | None, headers: Mapping[str, str]) -> bool:
    """Mistral's rate limit, met with the minute's tokens unspent: waiting cannot make this request fit."""
    limit = headers.get("x-ratelimit-limit-tokens-minute")
    return status == 429 and limit is not None and limit == headers.get("x-ratelimit-remaining-tokens-minute")


def _retry_after(headers: Mapping[str, str], said: str) -> float | None:
    number = r"\d+(?:\.\d+)?"
    if re.fullmatch(number, milliseconds := headers.get("retry-after-ms", "")):
        return float(milliseconds) / 1000
    if re.fullmatch(number, after := headers.get("retry-after", "")):
        return float(after)
    if delay := re.search(rf'"retrydelay": "({number})s"', said):
        return float(delay[1])
    try:
        return max(0.0, parsedate_to_datetime(after).timestamp() - time.time())
    except ValueError:
        return None
