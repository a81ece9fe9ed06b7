"""The capacity model applied to experiments, and to the servers that were really started."""

import argparse
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from inferbook.analysis.rows import Row
from inferbook.analysis.study import Study
from inferbook.errors import InputError
from inferbook.sizing import answer, cards, catalogue, models, pool
from inferbook.sizing.answer import Answer
from inferbook.sizing.cards import Card
from inferbook.sizing.models import Model
from inferbook.sizing.serving import DEFAULT, Serving, Version, parse_dtype, parse_version
from inferbook.spec.configuration import NAMING, Configuration


def _bytes(text: str) -> int:
    """In vLLM's notation a capital is a power of 1,024, and a small letter one of 1,000."""
    if not (match := re.fullmatch(r"([\d.]+)([kKmMgG]?)", text)):
        raise ValueError(text)
    base: int = 1024 if match[2].isupper() else 1000
    return int(float(match[1]) * base ** " kmg".index(match[2].lower() or " "))


def read_command(command: Sequence[str], version: Version = DEFAULT) -> tuple[Serving, int, float | None]:
    """A `vllm serve` command's settings, its context, and its pool in GiB if it fixes one."""
    parser = argparse.ArgumentParser(allow_abbrev=False, add_help=False, exit_on_error=False)
    for name, field in (("tensor", "tp"), ("pipeline", "pp"), ("data", "dp"), ("decode-context", "dcp")):
        parser.add_argument(f"--{name}-parallel-size", dest=field, type=int, default=1)
    for flag in ("--max-model-len", "--max-num-batched-tokens", "--block-size", "--kv-cache-memory-bytes"):
        parser.add_argument(flag, type=_bytes)
    parser.add_argument("--enable-expert-parallel", dest="ep", action="store_true")
    parser.add_argument("--enable-prefix-caching", dest="prefix_caching", action=argparse.BooleanOptionalAction)
    parser.add_argument("--kv-cache-dtype", dest="kv_dtype", type=parse_dtype, default="auto")
    parser.add_argument("--mamba-ssm-cache-dtype", dest="state_dtype", type=parse_dtype, default="auto")
    parser.add_argument("--gpu-memory-utilization", type=float)
    parser.add_argument("--speculative-config", type=json.loads, default={})
    parser.add_argument("--dtype")
    try:
        given = vars(parser.parse_known_args(command)[0])
    except argparse.ArgumentError as error:
        raise InputError(f"The command is not understood: {error}") from None
    context, pool_bytes, draft = (
        given.pop(k) for k in ("max_model_len", "kv_cache_memory_bytes", "speculative_config")
    )
    if given.pop("dtype") == "float32" and given["kv_dtype"] == "auto":
        given["kv_dtype"] = "fp32"
    if draft.get("method", "mtp") not in ("mtp", "ngram"):
        raise InputError(f"The cache of a {draft['method']} draft model is not understood.")
    drafts = draft.get("num_speculative_tokens", 0) * (draft.get("method") != "ngram")
    return Serving(**given, mtp_tokens=drafts, version=version), context, pool_bytes and pool_bytes / 2**30


def model_of(c: Configuration) -> Model:
    """Without the network: a report must build from what is stored."""
    checkpoint = c.checkpoints["model"]
    if checkpoint.folder:
        return models.find(str(checkpoint.folder))
    known = catalogue.match(checkpoint.name, models.known())
    return models.find(checkpoint.name if known else c.settings.model)


def _weights(model: Model, c: Configuration) -> pool.Weights:
    try:
        return pool.weights(model, pool.parse_format(c.settings.weights))
    except ValueError as problem:
        raise InputError(f"'{c.settings.weights}' {problem}") from None


def predicted(c: Configuration, card: Card) -> Answer | None:
    """For one server of a configuration, if its model and settings are understood."""
    with suppress(InputError):
        model, (serving, context, _) = model_of(c), read_command(c.launch().command())
        return answer.from_card(model, serving, context, card, _weights(model, c))
    return None


def configuration_of(study: Study, row: Row) -> Configuration | None:
    """Our reading of a published row."""
    wanted = (row.model, row.weights, row.layout, row.speculation or "none")
    plain = (c for c in study.family_configurations if not c.changes)
    return next((c for c in plain if tuple(getattr(c.settings, axis) for axis in NAMING) == wanted), None)


def leading(study: Study) -> list[Configuration]:
    """The headline configurations, and the first of each model that has none."""
    found = [c for c in study.family_configurations if c.headline]
    for c in study.family_configurations:
        if all(c.title != other.title for other in found):
            found.append(c)
    return found


def headlines(study: Study, card: Card) -> list[tuple[Configuration, Answer]]:
    return [(c, found) for c in leading(study) if (found := predicted(c, card))]


@dataclass(frozen=True)
class Check:
    """One engine's sessions."""

    row: Row
    context: int
    measured: float
    given_pool: float | None
    from_card: float | None


def _check(row: Row) -> Check | None:
    c, start = row.configuration, row.start
    if not c or not start or not start.capacity.max_concurrency:
        return None
    identity, model = row.runs[0].identity, model_of(c)
    serving, context, fixed_gib = read_command(start.command, parse_version(identity.engine.version))
    card = cards.by_nvml_name(identity.hardware.name)
    serving = replace(serving, cpu=identity.hardware.kind == "cpu", card=card)
    pool_gib = fixed_gib or start.capacity.pool_gib
    given = Answer(model, serving, context, pool_gib, "log").sessions() / serving.dp if pool_gib else None
    by_card = answer.from_card(model, serving, context, card, _weights(model, c)) if card and not fixed_gib else None
    from_card = by_card.sessions() / serving.dp if by_card else None
    return Check(row, context, start.capacity.max_concurrency, given, from_card) if given or by_card else None


def checks(study: Study) -> list[Check]:
    """Our figure beside every measured start whose model and settings are understood."""
    found = []
    for row in study.rows:
        with suppress(InputError, ValueError):
            found.append(_check(row))
    return list(filter(None, found))
