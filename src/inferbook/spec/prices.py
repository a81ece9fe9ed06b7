"""What the server costs. Prices are read when the report is built and never enter a run."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, model_validator

from inferbook.spec.values import Count, NotNegative, Percent, Positive, Tokens
from inferbook.spec.yamlfile import Strict, YamlFile


class Section(Strict):
    example: StrictBool = False  # the report says so beside every figure that rests on it


class Owned(Section):
    purchase: Positive
    years: Positive
    power_kw: Positive
    electricity: NotNegative
    pue: Annotated[float, Field(ge=1, strict=True)] = 1
    hosting: NotNegative = 0


class Task(Section):
    input_len: Tokens
    output_len: Tokens
    requests: Positive = 1
    success_rate: Percent = 1


class Api(Section):
    input_price: Positive
    output_price: Positive


class Activity(Section):
    requests_per_hour: Positive  # of one person

    def people(self, requests_per_s: float) -> float:
        return requests_per_s * 3600 / self.requests_per_hour


class Prices(Strict):
    format: Literal[1] = 1
    currency: str = "$"
    monthly_cost: Positive | None = None  # the rent; analysis.economics.server_cost also knows an owned server's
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
    source = YamlFile(path)
    return source.parse(Prices, source.data)
