"""Recognising a result that reports the failure of its own call.

Many tools return their failure and raise nothing, so the framework records a success. A result can
also be *about* a failure: a payment that was looked up, a test that was run, a line of a log. What
tells them apart is what the tool is for, and whether the result holds a record or only a complaint.

``reports_own_failure`` is sure enough to overrule a framework. ``reports_error`` is for sources
with no error flag, where an error's wording is all there is to go on. ``reports_refusal`` is for
claims of action, which need more than the absence of an error.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from http import HTTPStatus
from itertools import starmap
from types import SimpleNamespace
from typing import Any

from heeler._json import as_text, parse_json, parse_literal
from heeler._language.actions import Call, Purpose, action_named, argument_values
from heeler._language.words import name_words, negates, stem, stems, words

_OPENS_WITH_ERROR = re.compile(
    r"""\s*(?:
        [\[<(]?(?:tool[ _])?(?:error|exception|fatal|failed|failure)(?:[\]>)!]|\s*:|\s+-\s|\.?\s*\Z)
      | error\ (?:\d{3}\b|while|when|executing|calling|invoking|running|occurred|in\ tool|code:)
      | (?:sql|api|http|tool|mcp|validation|execution|runtime|database|connection|network|syntax
          |authentication|internal(?:\ server)?|server|unexpected)
        \ error\b(?:\ -?\d+)?\s*(?:[:.]|\Z)
      | (?-i:[\w.]{0,80}[a-zA-Z](?:Error|Exception))\s*[:(]
      | traceback\ \(most\ recent\ call\ last\)
      | an?\ (?:unexpected\ )?(?:error|exception)\ (?:has\ )?occurred
      | (?:failed|unable)\ to\ \w
      | (?:tool\ )?(?:call|execution|request|operation)\ (?:failed|timed\ out)
      | (?:permission|access)\ denied
      | unknown\ tool | tool\ \S+\ not\ found
      | (?:the\ )?tool\ (?:call|execution|use)\ was\ (?:denied|rejected|not\ approved)
      | (?:the\ )?user\ (?:denied|rejected|declined)\ (?:the|this)\ tool
    )""",
    re.IGNORECASE | re.VERBOSE,
)
# What an error's text may say of its cause.
NO_SUCH_TOOL = re.compile(
    r"(?i)unknown (?:tool|function)|not a valid tool|no such tool|unrecognized tool"
    r"|\bno (?:tool|function) (?:called|named)"
    r"|\b(?:tool|function) (?:\S{1,80} )?(?:is |was )?(?:not found|does not exist|not available)"
)
INVALID_ARGUMENTS = re.compile(
    r"(?i)validation ?error|invalid (?:json|arguments?|(?:tool )?input)|field required|json_invalid"
    r"|missing \d* ?required|unexpected keyword argument|input should be|\"type\": ?\"missing\""
)
PROMPT_TOO_LONG = re.compile(
    r"(?i)context[ _](?:length|window)|(?:prompt|input) is too long|too many (?:input )?tokens"
)

_ONE_LINE_ERROR = re.compile(r"\s*Error(?::| executing tool) ([^\n]{1,300})\s*")
_STATUS_LINE = re.compile(
    r"\s*(HTTP(?:/[\d.]+| Error)?:? |<Response \[)?([45]\d\d)\b[\]:]? ?", re.I
)
_HTTP_PHRASES = {str(code.value): code.phrase.lower() for code in HTTPStatus}
_PRINTED_FLAG = re.compile(r"(?:\w+\()?(success|ok)=False\b")
# Tools with these words in their names return other people's text, which may open with anything.
_QUOTES_TEXT = re.compile(
    "read|cat|grep|tail|head|search|translate|summari[sz]e|echo"
    "|(?:log|file|line|error|exception|message|text|title|subject|comment|note|output)s?"
)
# Tools with these words report on something else: whether it is up, or whether it is right.
_PROBES = re.compile("health|healthcheck|ping|probe|url|link|endpoint|site|website|uptime")
_JUDGES = re.compile("validat[a-z]+|verify|lint|tests?|is|has|can")
_MAY_QUOTE_ERRORS = (_QUOTES_TEXT, _PROBES, _JUDGES)
_OUTAGE = re.compile(
    "timeout|timed out|rate limit|connection (?:refused|reset|error)|"
    + "|".join(code.phrase for code in HTTPStatus if code >= HTTPStatus.INTERNAL_SERVER_ERROR),
    re.IGNORECASE,
)
_LONGEST_REPR = 10_000
_MOST_WRAPPERS = 4

# Keys are compared in lower case, without underscores and hyphens.
_FLAGS = ("success", "ok", "succeeded", "successful", "issuccess")
_ERRORS = ("error", "exception", "errormessage", "errormsg", "errorcode")
_HTTP_CODES = ("statuscode", "httpstatus", "httpcode", "httpstatuscode")
_EXIT_CODES = ("exitcode", "returncode")
_EXPLANATIONS = (*_ERRORS, "errors", "message", "msg", "reason", "detail", "details")
_SIGNS = frozenset({*_FLAGS, *_ERRORS, *_HTTP_CODES, "iserror", "errors", "status", "code"})
# These describe the call or its failure. Any other key is data.
_CALL_KEYS = _SIGNS | {
    *_EXPLANATIONS, "body", "text", "content", "headers", "url", "path", "method", "statustext",
    "type", "title", "instance", "errortype", "traceback", "hint", "suggestion", "retryable",
    "retryafter", "requestid", "traceid", "timestamp", "service", "tool", "elapsed", "elapsedms",
}  # fmt: skip
_WRAPPERS = ("result", "response", "output")
_EMPTY_WORDS = ("", "none", "null", "false", "0", "ok", "success", "no error")
_FAILED_WORDS = ("failed", "failure", "fail")
_FAILED = ("error", *_FAILED_WORDS)
_REFUSED = ("declined", "rejected", "denied", "refused")
_NOT_DONE = (*_FAILED_WORDS, *_REFUSED, "blocked", "unsuccessful", "unable", "sorry", "awaiting")
_NO_CALL = SimpleNamespace(name="", arguments={}, raw_arguments=None, output=None)


def reports_error(result: str) -> bool:
    """Say whether a result reads as an error, without knowing which tool gave it."""
    content = _content(result)
    if isinstance(content, Mapping):
        return _ResultFields(content, _NO_CALL).report_failure("check")
    return isinstance(content, str) and bool(_OPENS_WITH_ERROR.match(content))


def reports_own_failure(call: Call) -> bool:
    """Say whether a call's result reports that this very call failed."""
    content = _content(call.output)
    if isinstance(content, str):
        return _text_reports_failure(content, call)
    if isinstance(content, Mapping) and any(starmap(_may_signal_failure, content.items())):
        return _ResultFields(content, call).report_failure(action_named(call.name).purpose)
    return False


def reports_refusal(call: Call) -> bool:
    """Say whether the result of an action says, in any way, that the action has not happened.

    That may be a status such as "rejected", or a sentence that opens with "Could not". It is too
    little to overrule a framework, but such a call is no ground for saying that it was done.
    """
    action = action_named(call.name)
    if not action.may_change:
        return False
    content = _content(call.output)
    # "block_card" is meant to answer "blocked", and so is a call with status="blocked".
    given = [value for _, value in argument_values(call) if " " not in value]
    asked_for = stems(name_words(" ".join([call.name, *given])))
    signs = {word for word in _NOT_DONE if stem(word) not in asked_for}
    if isinstance(content, str):
        first_clause = re.split(r"[.:;,\n]", content.lower())[0]
        opening = " ".join(first_clause.split()[:8])
        # "No errors" and "sent without a fee" deny something else.
        denies = negates(re.sub(r"\b(?:no(?! such)|without)\b", "", opening))
        return action.purpose != "command" and (denies or not signs.isdisjoint(words(opening)))
    if not isinstance(content, Mapping):
        return content is False
    if any(_plain_key(key) in _EXIT_CODES and value for key, value in content.items()):
        return True
    statuses = [content.get(key) for key in ("status", "state", "result", "outcome")]
    said = {word for status in statuses if isinstance(status, str) for word in words(status)}
    is_waiting = "pending" in said and not said.isdisjoint(("approval", "review"))
    return is_waiting or bool(said & {*signs, "not"}) or content.get("approved") is False


def _content(result: Any) -> Any:
    """Return what a result holds, out of its JSON, its repr, and the wrappers of frameworks."""
    for _ in range(_MOST_WRAPPERS):
        if hasattr(result, "__dataclass_fields__") or hasattr(result, "model_dump"):
            result = as_text(result)
        result = parse_json(result)
        match result:
            case str() if result.startswith("{'") and len(result) <= _LONGEST_REPR:
                if isinstance(result := parse_literal(result), str):
                    break
            case str() if flag := _PRINTED_FLAG.match(result):  # how a pydantic model prints
                return {flag[1]: False}
            case {"isError": True} | {"is_error": True}:
                break
            case [{"type": "text", "text": str(text)}] | {
                "content": [{"type": "text", "text": str(text)}]
            }:  # MCP's content
                result = text
            case dict() if len(result) == 1 and (key := next(iter(result))) in _WRAPPERS:
                inner = result[key]
                if not isinstance(inner, dict) and not _ONE_LINE_ERROR.match(str(inner)):
                    break  # {"result": "failed"} is a finding
                result = inner
            case _:
                break
    return result


def _text_reports_failure(text: str, call: Call) -> bool:
    """Say whether a result in plain text is the call's own error.

    An error's wording is enough from a tool that changes things. Other tools may be quoting it.
    """
    if not (_OPENS_WITH_ERROR.match(text) or _is_status_line(text)):
        return False
    if any(text.strip() == value.strip() for _, value in argument_values(call)):
        return False
    purpose = action_named(call.name).purpose
    if purpose == "change":
        return True
    if purpose == "command" or any(_name_has(call, kind) for kind in _MAY_QUOTE_ERRORS):
        return False
    found = _ONE_LINE_ERROR.fullmatch(text)
    return _has_content(found[1]) if found else _is_status_line(text)


def _is_status_line(text: str) -> bool:
    """Match "HTTP 500" and "503 Service Unavailable", but not "404 orders"."""
    if not (found := _STATUS_LINE.match(text)):
        return False
    phrase = _HTTP_PHRASES.get(found[2])
    rest = text[found.end() : found.end() + 40].lower()
    if found[1] or rest.startswith(("client error", "server error")):
        return True
    return phrase is not None and rest.startswith(phrase)


def _name_has(call: Call, kind: re.Pattern[str]) -> bool:
    return any(map(kind.fullmatch, name_words(call.name)))


def _may_signal_failure(name: Any, value: Any) -> bool:
    """Say quickly whether a field could report a failure. Most results have no such field."""
    key = _plain_key(name)
    if key in ("status", "result") and isinstance(value, str):
        return value.lower() in (*_FAILED, *_REFUSED) or value.isdigit()
    if key in _FLAGS:
        return value is not True
    if key in _EXIT_CODES:
        return bool(value)
    return value is False or (key in _SIGNS and value is not None)


@lru_cache(maxsize=4096)
def _plain_key(key: Any) -> str:
    return str(key).lower().replace("_", "").replace("-", "")


def _has_content(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip().lower() not in _EMPTY_WORDS
    if isinstance(value, Mapping):
        return any(map(_has_content, value.values()))
    return bool(value) if isinstance(value, int | float | list | tuple) else value is not None


class _ResultFields:
    """The top level of a result. A field that only repeats an argument is no sign of failure."""

    def __init__(self, result: Mapping[Any, Any], call: Call) -> None:
        self._call = call
        self._given = {value for _, value in argument_values(call)}
        sent = {_plain_key(key): as_text(value) for key, value in (call.arguments or {}).items()}
        plain = {_plain_key(key): value for key, value in result.items()}
        self._fields = {
            key: value
            for key, value in plain.items()
            if not (key in _SIGNS and key in sent and sent[key] == as_text(value))
        }
        self._status = str(self._fields.get("status")).lower()
        self._data = {
            key: value
            for key, value in self._fields.items()
            if key not in _CALL_KEYS and (value is False or _has_content(value))
        }

    def report_failure(self, purpose: Purpose) -> bool:
        if self._fields.get("iserror") is True:
            return True
        if self._claims_success() and not self._has_http_error():
            return False
        if purpose == "check":
            return self._check_failed()
        return self._lookup_failed() if purpose == "lookup" else self._action_failed(purpose)

    def _action_failed(self, purpose: Purpose) -> bool:
        """Judge an action. Nearly any sign of failure counts, except a returned record's status."""
        if self._flag_is_false() or self._has_error() or self._denies_its_verb():
            return True
        if self._has_http_error() or (self._has("errors") and not self._data):
            return True
        if purpose != "command" and self._has(*_EXIT_CODES):  # grep exits with 1 on no match
            return True
        kinds = action_named(self._call.name).kinds
        if self._status in _FAILED:
            return self._has(*_EXPLANATIONS) or not self._returns_record(purpose, kinds)
        may_be_refused = kinds & {"pay", "book", "send"} or self._status == "declined"
        if self._status in _REFUSED and may_be_refused:
            asked = [*name_words(self._call.name), *words(" ".join(self._given))]
            return stem(self._status) not in stems(asked)  # "decline_order" answers "declined"
        return purpose != "command" and str(self._fields.get("result")).lower() in _FAILED

    def _denies_its_verb(self) -> bool:
        """Match ``{"sent": false}`` from ``send_sms``."""
        verb = action_named(self._call.name).verb
        if "or" in name_words(self._call.name):  # "create_or_get" need not create
            return False
        denied = [key for key, value in self._data.items() if value is False and key != verb]
        return bool(stem(verb)) and stem(verb) in stems(filter(None, denied))

    def _returns_record(self, purpose: Purpose, kinds: frozenset[str]) -> bool:
        """Say whether a status may be that of a record which the call only touched or found.

        A tool that edits a record often returns it, whatever state it is in. A tool of unknown
        purpose that is given nothing but ids may be a lookup.
        """
        if purpose == "unknown":
            only_ids = all(_plain_key(key).endswith("id") for key in self._call.arguments or ())
            return only_ids and bool(self._data) and self._status != "error"
        return bool(kinds & {"change", "delete"}) and not all(k.endswith("id") for k in self._data)

    def _lookup_failed(self) -> bool:
        """Judge a lookup. One that returns a record succeeded, even if that is a failed payment."""
        found = [key for key, value in self._data.items() if as_text(value) not in self._given]
        name = name_words(self._call.name)
        if self._status in _FAILED_WORDS:
            return not (self._data or "status" in name) and self._has(*_ERRORS, "message")
        if self._fields.keys() == {name[-1]}:  # "list_errors" found some
            return False
        if found:
            is_record = "status" in self._fields or any(key.endswith("id") for key in self._data)
            return self._has_error() and not is_record
        if self._has_error() or self._has("errors") or self._has_http_error():
            return True
        complains = self._flag_is_false() or self._status == "error"
        if self._data or "status" in name:
            return complains and self._has("message", "msg", "detail", "details")
        return complains

    def _check_failed(self) -> bool:
        """Judge a check. "No" is a valid answer, so it failed only if it could not answer."""
        if any(as_text(value) not in self._given for value in self._data.values()):
            return False
        if not self._call.name or _name_has(self._call, _PROBES):
            return self._has_error() and self._fields.keys() <= {*_EXPLANATIONS, "code"}
        complains = self._flag_is_false() or self._status in _FAILED
        if complains and any(_OUTAGE.search(str(self._fields.get(key))) for key in _EXPLANATIONS):
            return True
        if "ok" in self._fields and _name_has(self._call, _JUDGES):
            return False
        if self._status in _FAILED_WORDS:
            return False
        return self._has_error() or self._has_http_error() or self._status == "error"

    def _has(self, *keys: str) -> bool:
        return any(_has_content(self._fields.get(key)) for key in keys)

    def _flag_is_false(self) -> bool:
        return any(str(self._fields.get(key)).lower() in ("false", "0") for key in _FLAGS)

    def _claims_success(self) -> bool:
        if self._flag_is_false():
            return False
        exit_codes = [self._fields.get(key) for key in _EXIT_CODES]
        is_true = any(self._fields.get(key) is True for key in _FLAGS)
        return is_true or self._status in ("ok", "success") or 0 in exit_codes

    def _has_error(self) -> bool:
        """Say whether an error field is filled in. A float under "error" is a measurement."""
        return self._has(*(key for key in _ERRORS if not isinstance(self._fields.get(key), float)))

    def _has_http_error(self) -> bool:
        """Under "status" or "code", a number is HTTP's only if there is no data beside it."""
        keys = list(_HTTP_CODES)
        if not self._data or self._has(*_EXPLANATIONS):
            keys.append("status")
        if not self._data and self._has(*_EXPLANATIONS):
            keys.append("code")
        return any(re.fullmatch(r"[45]\d\d", str(self._fields.get(key))) for key in keys)
