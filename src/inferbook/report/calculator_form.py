"""The calculator's form, and links that open it on a recommendation."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any
from urllib.parse import urlencode

import pandas as pd

from inferbook.analysis.prices import server_cost
from inferbook.analysis.results import Results
from inferbook.analysis.tables.recommendations import GPU_COUNTS, Use
from inferbook.report.calculator_data import REPLICAS, calculator_data
from inferbook.report.passages import say
from inferbook.report.rendering import Html, render
from inferbook.sizing import cards, cost, pool
from inferbook.spec.layout import Layout
from inferbook.spec.prices import Prices


def sizing_calculator(results: Results, price: Prices, *, gpu: str, use: Use, choice: pd.DataFrame) -> Html:
    """Return a form that sizes and prices the experiments' models on `gpu`, in the reader's browser.

    It opens with the traffic of `use`, on the deployment in the first row of `choice` if there is one. That is a frame
    from `recommendations.choices`.
    """
    data = calculator_data(results, cards.find(gpu))
    if not data["models"]:
        return say("None of this report’s models is in the catalogue, so none can be sized.")
    name, model = next(iter(data["models"].items()))
    values = {"model": name, "quantization": next(iter(model["quantizations"])), "gpus": 1}
    values |= _traffic(asdict(use)) | _prices(price) | {"hours": f"{price.activity.hours_per_month:g}"}
    for row in choice.head(1).to_dict("records"):
        values |= _deployment(row)
        if row["gpus"] == 1:
            values["layout"] = ""
    return render(
        "calculator",
        values=values,
        models={name: model["title"] for name, model in data["models"].items()},
        quantizations={name: name.upper() for name in pool.FORMATS},
        gpu_counts={count: count for count in GPU_COUNTS},
        layouts={"": "Best for this load"} | {str(layout): _layout_name(layout) for layout in REPLICAS},
        currency=price.currency,
        # A "<" in a model's title must not close the script element.
        data=Html(json.dumps(data | {"currency": price.currency}, separators=(",", ":")).replace("<", "\\u003c")),
    )


def calculator_link(choice: Any) -> str:
    """Return the address, from a chapter, that opens the calculator on a row of `recommendations.choices`."""
    row = choice.to_dict() if isinstance(choice, pd.Series) else choice._asdict()
    return f"calculator.html?{urlencode({'speed': ''} | _deployment(row) | _traffic(row))}"


def _deployment(row: Mapping[Any, Any]) -> dict[str, object]:
    """The script knows only the speed model, so a throughput that rests on runs is handed to it."""
    fields = {name: row[name] for name in ("model", "quantization", "gpus")} | {"layout": row["replica"]}
    if row["scaled"] or row["evidence"] != "predicted":
        fields["speed"] = f"{row['output_tok_s']:.1f}"
    return fields


def _traffic(use: Mapping[Any, Any]) -> dict[str, object]:
    lengths = {"prompt": use["input_len"], "cached": use["cached_len"], "output": use["output_len"]}
    fields = {name: f"{size // 1024}K" if size and size % 1024 == 0 else size for name, size in lengths.items()}
    return fields | {
        "concurrency": use["concurrency"],
        "users": use["users"],
        "hourly": f"{use['requests_per_hour']:g}",
    }


def _prices(price: Prices) -> dict[str, object]:
    fields: dict[str, object] = {
        "price": f"{cost.cost_of_gpus(server_cost(price), price.gpus, 1):.2f}".removesuffix(".00"),
        "utilization": f"{100 * price.utilization:g}%",
        "tokens": "500M",
    }
    if price.api:
        api = {"api_input": price.api.input_price, "api_cached": price.api.cached_input_price}
        api["api_output"] = price.api.output_price
        fields |= {name: f"{amount:g}" for name, amount in api.items() if amount is not None}
    return fields


def _layout_name(layout: Layout) -> str:
    if layout.ep:
        return f"DP{layout.dp}+EP: data and expert parallel"
    if layout.gpus == 1:
        return "One GPU per replica"
    return f"{str(layout).upper()}: {'tensor' if layout.tp > 1 else 'pipeline'} parallel"
