"""Read a user's own items from JSON lines. No message quotes a prompt or a target, since they may be private."""

import json
import re
from decimal import Decimal
from pathlib import Path
from typing import Any

from inferbook import project
from inferbook.errors import InputError, suggest
from inferbook.spec.quality import MOST_ITEMS
from inferbook.spec.questions import SCORERS, Question, number

_MOST_MB = 200
_ROLES = ("system", "user", "assistant")
_EXAMPLE = 'Write one object on each line, as in {"input": "What is 2 + 2?", "target": "4"}.'


def read(path: Path, scorer: str) -> list[Question]:
    """Return a file's items. `scorer` is for lines that name none. Raises InputError with the first bad line."""
    questions = []
    for line_number, line in enumerate(project.open_text(path, _MOST_MB, "Split it."), 1):
        try:
            if "\N{REPLACEMENT CHARACTER}" in line:
                raise UnicodeError
            text = line.removeprefix("\N{BYTE ORDER MARK}")  # of one of several files that were joined
            if text.strip():
                questions.append(_question(_fields(text), scorer))
        except UnicodeError:
            raise InputError(f"{path}:{line_number}: this line is not UTF-8 text. Save the file as UTF-8.") from None
        except ValueError as problem:
            raise InputError(f"{path}:{line_number}: {problem}") from None
        if len(questions) > MOST_ITEMS:
            raise InputError(f"{path}:{line_number}: the file exceeds the limit of {MOST_ITEMS:,} items. Split it.")
    if not questions:
        raise InputError(f"{path} holds no item. {_EXAMPLE}")
    return questions


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not valid JSON. Give a number or text.")


def _fields(line: str) -> dict[str, Any]:
    """Return a line's values by their keys in lower case. A decimal number keeps its digits as they were written."""
    try:
        record = json.loads(line, parse_float=Decimal, parse_constant=_no_constant)
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON at column {error.colno} ({error.msg}). {_EXAMPLE}") from None
    except RecursionError:
        raise ValueError(f"nested too deeply. {_EXAMPLE}") from None
    if not isinstance(record, dict):
        raise ValueError(f"not a JSON object. {_EXAMPLE}")
    fields = {key.strip().lower(): value for key, value in record.items()}
    for key in ("input", "target"):
        if fields.get(key) is None:
            raise ValueError(f"`{key}` is missing. {_EXAMPLE}")
    return fields


def _question(fields: dict[str, Any], default_scorer: str) -> Question:
    scorer = str(fields.get("scorer") or default_scorer).strip().lower()
    if scorer not in SCORERS:
        raise ValueError(f"`scorer` is not known. {suggest(scorer, SCORERS)}")
    return Question(_messages(fields["input"]), _targets(fields["target"], scorer), scorer)


def _messages(given: object) -> tuple[dict[str, str], ...]:
    messages = [{"role": "user", "content": given}] if isinstance(given, str) else given
    if not isinstance(messages, list) or not messages:
        raise ValueError("`input` must be text, or a list of messages with `role` and `content`.")
    for message in messages:
        if not isinstance(message, dict) or message.get("role") not in _ROLES:
            raise ValueError(f"each message of `input` needs a `role`: {', '.join(_ROLES)}.")
        if not isinstance(message.get("content"), str):
            raise ValueError("each message of `input` needs a `content` that is text.")
        message["content"].encode()  # half of a surrogate pair cannot be sent
    if not messages[-1]["content"].strip():
        raise ValueError("`input` is empty. Give the prompt, or remove the line.")
    return tuple({"role": message["role"], "content": message["content"]} for message in messages)


def _targets(given: object, scorer: str) -> tuple[str, ...]:
    if scorer == "json":
        return (_json_target(given),)
    choices = given if isinstance(given, list) else [given]
    if not choices:
        raise ValueError("`target` is an empty list. Give at least one answer.")
    return tuple(_text_target(choice, scorer) for choice in choices)


def _json_target(given: object) -> str:
    if not isinstance(given, str):
        return json.dumps(given, sort_keys=True, default=float)
    try:
        return json.dumps(json.loads(given), sort_keys=True)
    except (ValueError, RecursionError):
        raise ValueError("`target` is text that holds no JSON. Give the expected value, or another `scorer`.") from None


def _text_target(given: object, scorer: str) -> str:
    if isinstance(given, bool):
        text = json.dumps(given)
    elif isinstance(given, Decimal):
        text = format(given, "f") if abs(given.adjusted()) < 1000 else str(given)
    elif isinstance(given, str | int):
        text = str(given)
    else:
        raise ValueError("`target` must be text, a number, or a list of them. To expect JSON, set `scorer` to json.")
    if not text.strip():
        raise ValueError("`target` is empty. Give the answer, or remove the line.")
    if scorer == "numeric" and number(text.strip()) is None:
        raise ValueError("`target` is not a number, which the numeric scorer needs. Write it as in -1234.5.")
    if scorer == "regex":
        try:
            re.compile(text)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"`target` is not a valid regular expression ({error}).") from None
        return text
    return text if scorer == "substring" else text.strip()
