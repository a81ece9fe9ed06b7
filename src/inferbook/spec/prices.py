"""What the server costs. Prices are read when the report is built and never enter a run."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from inferbook.spec.values import Count, Share
from inferbook.spec.yamlfile import Strict, YamlFile


class Prices(Strict):
    format: Literal[1] = 1
    currency: str = "$"
    monthly_cost: Annotated[float, Field(gt=0, strict=True)]
    gpus: Count
    utilization: Share = 0.3


def load(path: Path) -> Prices:
    source = YamlFile(path)
    return source.parse(Prices, source.data)
