"""What the server costs. Prices are read when the report is built and never enter a run."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, model_validator

from inferbook.spec.values import Count, NotNegative, Percent, Positive, Tokens
from inferbook.spec.yamlfile import Strict, YamlFile


class Section(Strict):
    """An optional part of a price file."""

    example: StrictBool = False  # the report says so beside every figure that rests on it


class Owned(Section):
    """A server that is bought: its price, the years that it is written off over, and its running costs."""

    purchase: Positive
    years: Positive
    power_kw: Positive
    electricity: NotNegative  # for a kWh
    pue: Annotated[Positive, Field(ge=1)] = 1
    hosting: NotNegative = 0  # for a month


class Task(Section):
    """A unit of the user's work: some requests of one size, which succeed at some rate."""

    input_len: Tokens
    output_len: Tokens
    requests: Positive = 1
    success_rate: Percent = 1


class Api(Section):
    """A hosted API's prices for a million tokens."""

    input_price: Positive
    output_price: Positive
    cached_input_price: NotNegative | None = None  # None: cached tokens cost the input price


class Activity(Section):
    """How many users a shared endpoint has, and how busy each is during the working hours of a month."""

    requests_per_hour: Positive
    users: Count = 100
    hours_per_month: Annotated[Positive, Field(le=720)] = 176

    def people(self, requests_per_s: float) -> float:
        """Return the number of users who together send this many requests a second."""
        return requests_per_s * 3600 / self.requests_per_hour


class Prices(Strict):
    """A price file. All amounts are in `currency`."""

    format: Literal[1] = 1
    currency: str = "$"
    monthly_cost: Positive | None = None  # the rent; analysis.prices.server_cost also knows an owned server's
    gpus: Count
    utilization: Percent = 0.3
    owned: Owned | None = None
    task: Task | None = None
    api: Api | None = None
    activity: Activity = Activity(example=True, requests_per_hour=30)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.monthly_cost and not self.owned:
            raise ValueError("the server has no price. Add `monthly_cost` or `owned`.")
        if self.api and not self.task:
            raise ValueError("`api` needs the size of a request. Add `task`.")
        return self


def load(path: Path) -> Prices:
    """Return the prices in a file. Raises InputError with file, line, key and remedy."""
    source = YamlFile(path)
    return source.parse(Prices, source.data)
