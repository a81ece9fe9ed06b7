"""The speed model applied to the experiments' configurations, and beside what was measured or published for them."""

from collections.abc import Iterator

import pandas as pd

from inferbook.analysis import cases, labels
from inferbook.analysis.results import Results
from inferbook.errors import InputError
from inferbook.sizing import cards
from inferbook.sizing.cards import Card
from inferbook.sizing.speed import fit as fits
from inferbook.sizing.speed.case import Load
from inferbook.sizing.speed.prediction import predict
from inferbook.spec.configuration import Configuration
from inferbook.spec.experiment import Experiment
from inferbook.spec.workload import CONCURRENT, PREFILL, SINGLE, Workload

_SETTINGS = ["model", "quantization", "parallelism"]
_TEXTS = ["experiment", "configuration", *_SETTINGS, "title", "label", "gpu", "gpu_title", "workload"]


def throughput(results: Results, gpu: str = "rtx-pro-6000-server") -> pd.DataFrame:
    """Return the predicted `tok_s`, with its 80% interval, of each plain configuration under the three main workloads.

    Plain means without speculative decoding, a router or further settings. Each is predicted on `gpu`, and on every GPU
    that measured it. `tok_s` is NA where the model is not in the catalogue or is predicted not to fit.
    """
    measured = results.deployments.query("evidence == 'measured'").dropna(subset="gpu")
    measured_on = measured.groupby(["experiment", "configuration"])["gpu"].unique().to_dict()
    known, fit = cards.known(), fits.load()
    rows: list[dict[str, object]] = []
    for experiment in results.experiments:
        for configuration in filter(_is_plain, experiment.configurations if experiment.family else []):
            names = [cards.find(gpu).id, *measured_on.get((experiment.name, configuration.name), [])]
            for card in [known[name] for name in dict.fromkeys(names) if name in known]:
                rows += _predictions(experiment, configuration, card, fit)
    table = pd.DataFrame(rows, columns=[*_TEXTS, "gpus", "tok_s", "tok_s_low", "tok_s_high"])
    numbers = {"gpus": "int64", "tok_s": "float64", "tok_s_low": "float64", "tok_s_high": "float64"}
    return table.astype(dict.fromkeys(_TEXTS, "str") | numbers).assign(evidence="predicted")


def _is_plain(configuration: Configuration) -> bool:
    settings = configuration.settings
    changed = configuration.changes or settings.power_cap_w or configuration.layout.routed
    return settings.speculation == "none" and not changed


def _predictions(
    experiment: Experiment, configuration: Configuration, card: Card, fit: fits.Fit
) -> Iterator[dict[str, object]]:
    settings, gpus = configuration.settings, configuration.layout.gpus
    for name in (PREFILL, SINGLE, CONCURRENT):
        workload = experiment.workloads.get(name)
        if not isinstance(workload, Workload):
            continue
        row: dict[str, object] = {
            "experiment": experiment.name,
            "configuration": configuration.name,
            "model": settings.model,
            "quantization": settings.weights,
            "parallelism": settings.layout,
            "title": configuration.title,
            "label": f"{settings.weights.upper()} {labels.parallelism(settings.layout, gpus)}",
            "gpu": card.id,
            "gpu_title": card.title,
            "gpus": gpus,
            "workload": name,
        }
        load = Load(workload.longest_prompt, workload.output_len, workload.concurrency, workload.requests)
        try:
            speed = predict(cases.speed_case(configuration, card, load), fit).figure("output_tok_s")
        except (InputError, ValueError):  # a model or quantization that sizing does not know, or one too large
            speed = None
        if speed:
            counted = load.input_len if workload.is_prefill else 1
            row |= {
                "tok_s": counted * speed.value,
                "tok_s_low": counted * speed.low,
                "tok_s_high": counted * speed.high,
            }
        yield row


def against_evidence(results: Results, gpu: str = "rtx-pro-6000-server") -> pd.DataFrame:
    """Return the summary's throughputs that the model also predicts, with `predicted` and its relative `error`.

    Published figures count as taken on `gpu`, and get the `experiment` and `configuration` that was predicted for them.
    Workloads that lost requests are left out.
    """
    predicted = throughput(results, gpu).dropna(subset="tok_s")
    predicted = predicted.rename(columns=lambda name: name.replace("tok_s", "predicted"))
    figures = ["predicted", "predicted_low", "predicted_high"]
    seen = results.summary.query("metric == 'tok_s' and family and failed_fraction == 0")

    on_the_machine = ["experiment", "configuration", "gpu", "workload"]
    measured = seen.query("evidence == 'measured'").merge(predicted[[*on_the_machine, *figures]], on=on_the_machine)

    published = seen.query("evidence == 'published' and variant.isna()")
    published = published[published["speculative"].fillna("none") == "none"]
    on_the_gpu = predicted[predicted["gpu"] == cards.find(gpu).id].drop_duplicates([*_SETTINGS, "workload"])
    names = ["experiment", "configuration"]
    published = published.drop(columns=names).merge(on_the_gpu[[*_SETTINGS, "workload", *names, *figures]])

    table = pd.concat([measured, published], ignore_index=True)
    return table.assign(error=table["predicted"] / table["mean"] - 1)
