"""A decision file: the traffic with its SLOs, and the purchases, rentals and APIs to choose among."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, field_validator, model_validator

from inferbook.errors import InputError, suggest
from inferbook.spec.layout import MAX_GPUS
from inferbook.spec.slo import WithSlo
from inferbook.spec.values import Count, NotNegative, Percent, Positive, Rate, Tokens, one_of
from inferbook.spec.yamlfile import BadKey, Strict, YamlFile

EXAMPLE = "experiments/decisions/example.yml"
HOURS_PER_MONTH = 720
MOST_MODELS, MOST_LOADS, MOST_OPTIONS = 8, 8, 12
MOST_REQUESTS_PER_S, MOST_USERS = 1000, 100_000
_LARGEST_AMOUNT = 1e12


def _text(value: Any) -> Any:
    """YAML reads a name such as 2026 as a number."""
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def _as_list(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def _zero_as_none(value: Any) -> Any:
    return None if value in (0, "0") else value


Label = Annotated[str, Field(min_length=1, max_length=60), BeforeValidator(_text)]
Hours = Annotated[Positive, Field(ge=0.01, le=HOURS_PER_MONTH)]
Price = Annotated[Positive, Field(ge=1e-6, le=_LARGEST_AMOUNT)]
PriceOrZero = Annotated[NotNegative, Field(le=_LARGEST_AMOUNT)]


class Load(WithSlo):
    """One kind of request, at the rate of its busy hours. `cached_len` is the part of `input_len` that repeats."""

    rate: Rate | None = None
    users: Annotated[Count, Field(le=MOST_USERS)] | None = None
    requests_per_hour: Positive | None = None  # of one user
    hours_per_month: Hours = HOURS_PER_MONTH
    input_len: Tokens
    cached_len: Annotated[Tokens | None, BeforeValidator(_zero_as_none)] = None
    output_len: Tokens

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.rate and self.requests_per_hour:
            raise BadKey("rate", "`requests_per_hour` also sets the rate. Keep one of the two.")
        if self.requests_per_hour and not self.users:
            raise BadKey("users", "missing. `requests_per_hour` is per user, so add the number of users.")
        if not self.rate and not self.requests_per_hour:
            raise ValueError("it has no rate. Add `rate` in requests a second, or `users` and `requests_per_hour`.")
        if not 1e-6 <= self.requests_per_s <= MOST_REQUESTS_PER_S:
            raise ValueError(
                f"{self.requests_per_s:,g} requests a second is outside the limits of 0.000001 to "
                f"{MOST_REQUESTS_PER_S:,}. Check the rate, or decide for a part of the traffic."
            )
        if (self.cached_len or 0) >= self.input_len:
            raise BadKey("cached_len", "it must be less than `input_len`, which includes the cached tokens.")
        return self

    @property
    def requests_per_s(self) -> float:
        """Its rate while it runs."""
        return self.rate or (self.users or 0) * (self.requests_per_hour or 0) / 3600

    @property
    def requests_per_month(self) -> float:
        """Its rate over all the hours that it runs."""
        return self.requests_per_s * 3600 * self.hours_per_month


class Server(Strict):
    """One server. Its prices are for all its GPUs together."""

    gpu: Label
    gpus: Annotated[Count, Field(le=MAX_GPUS)]


class Purchase(Server):
    """A server that is bought, and written off over `years`."""

    purchase: Price
    years: Annotated[Positive, Field(ge=0.1, le=30)]
    power_kw: Annotated[Positive, Field(le=100)]  # the mean draw at the wall
    electricity: PriceOrZero  # for a kWh
    pue: Annotated[Positive, Field(ge=1, le=10)] = 1
    hosting: PriceOrZero = 0  # for a month


class HourlyRental(Server):
    """A server that is paid by the hour."""

    hourly_cost: Price
    hours_per_month: Hours = HOURS_PER_MONTH


class MonthlyRental(Server):
    """A server with one price for the month."""

    monthly_cost: Price


class Api(Strict):
    """A hosted API's prices for 1M tokens, and its latencies if the user knows them."""

    input_price: Price
    cached_input_price: PriceOrZero | None = None  # None: as for any other input
    output_price: Price
    ttft_ms: Positive | None = None
    tpot_ms: Positive | None = None


Offer = Purchase | HourlyRental | MonthlyRental | Api
_KINDS: Mapping[str, type[Offer]] = {
    "purchase": Purchase,
    "hourly_cost": HourlyRental,
    "monthly_cost": MonthlyRental,
    "input_price": Api,
}
Names = Annotated[list[Label], BeforeValidator(_as_list)]


class _File(Strict):
    format: Literal[1] = 1
    title: Annotated[str, Field(min_length=1, max_length=200), BeforeValidator(_text)] = "Buy, rent or use an API?"
    example: StrictBool = False
    currency: Annotated[str, Field(max_length=5)] = "$"
    models: Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_as_list)]
    quantizations: Names = Field(default_factory=list)
    kv_dtype: Annotated[str, one_of("auto", "bf16", "fp8")] = "auto"
    context: Tokens | None = None
    accuracy_tolerance: Annotated[Percent, Field(le=0.5)] = 0.01
    traffic: dict[Label, Load]
    options: dict[Label, dict[str, Any]]

    @field_validator("models", "traffic", "options")
    @classmethod
    def _some_but_not_too_many(cls, entries: Any, field: Any) -> Any:
        most = {"models": MOST_MODELS, "traffic": MOST_LOADS, "options": MOST_OPTIONS}[field.field_name]
        if not entries:
            raise ValueError("it is empty. Add at least one.")
        if len(entries) > most:
            raise ValueError(f"it has {len(entries)} entries, and the limit is {most}. Remove some.")
        return entries


@dataclass(frozen=True)
class Question:
    """A decision file. All amounts are in `currency`, and `source` words complaints about what it names."""

    source: YamlFile
    title: str
    example: bool  # whether its prices are made up
    currency: str
    models: Sequence[str]
    quantizations: Sequence[str]  # empty: all in the catalogue
    kv_dtype: str
    context: int | None  # the longest request that a server must accept
    accuracy_tolerance: float
    traffic: Mapping[str, Load]
    options: Mapping[str, Offer]


def is_decision(data: Mapping[str, object]) -> bool:
    """Return whether a YAML file's content is a decision, and not an experiment."""
    return "traffic" in data and "options" in data


def load(path: Path) -> Question:
    """Return the decision file. Raises InputError with file, line, key and remedy."""
    if not path.exists():
        raise InputError(f"{path} does not exist. `inferbook decide --example` prints a decision file to start from.")
    source = YamlFile(path, "Start from `inferbook decide --example`.")
    if "workloads" in source.data:
        source.fail(("workloads",), "this is an experiment file. `inferbook decide --example` prints a decision file.")
    _refuse_split_numbers(source)
    file = source.parse(_File, source.data)
    options = {name: _offer(source, name, keys) for name, keys in file.options.items()}
    for name, load in file.traffic.items():
        if file.context and file.context < load.input_len + load.output_len:
            source.fail(
                ("context",), f"a request of '{name}' has {load.input_len + load.output_len:,} tokens. Raise `context`."
            )
        for option, offer in options.items():
            if isinstance(offer, HourlyRental) and offer.hours_per_month < load.hours_per_month:
                problem = f"the load '{name}' runs for {load.hours_per_month:g} hours. Rent it for at least as many."
                source.fail(("options", option, "hours_per_month"), problem)
    given = {name: getattr(file, name) for name in _File.model_fields if name not in ("format", "options")}
    return Question(source=source, options=options, **given)


def _refuse_split_numbers(source: YamlFile) -> None:
    """Between braces, YAML reads `purchase: 62,000` as a price of 62 and a key 000."""
    for section in ("traffic", "options"):
        entries = source.data.get(section)
        for name, keys in entries.items() if isinstance(entries, dict) else ():
            for before, key in pairwise(keys) if isinstance(keys, dict) else ():
                if keys[key] is None and str(key)[:1].isdigit():
                    problem = "a comma splits this number. Use a point for decimals, and no other separator."
                    source.fail((section, name, before), problem)


def _offer(source: YamlFile, name: str, keys: dict[str, Any]) -> Offer:
    at = ("options", name)
    known = dict.fromkeys(key for kind in _KINDS.values() for key in kind.model_fields)
    for key in keys:
        if key not in known:
            source.fail((*at, key), f"unknown key. {suggest(key, known)}")
    prices = [key for key in _KINDS if key in keys]
    if not prices:
        source.fail(
            at, "it has no price. Add `purchase`, `hourly_cost` or `monthly_cost`, or for an API `input_price`."
        )
    if len(prices) > 1:
        source.fail((*at, prices[1]), f"it also has `{prices[0]}`. Keep one price, or make two options.")
    kind = _KINDS[prices[0]]
    for key in keys:
        if key not in kind.model_fields:
            source.fail((*at, key), f"an option with `{prices[0]}` does not take this. Remove it.")
    return source.parse(kind, keys, at)
