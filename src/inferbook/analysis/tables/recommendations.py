"""What the report recommends: `plan`'s first choice for a use, and the benchmarked configurations beside it."""

import math
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd

from inferbook.analysis import cases, paired
from inferbook.analysis.accuracy import Records, Served
from inferbook.analysis.planning import observed, options, ranking, shortlist
from inferbook.analysis.planning.observed import Known
from inferbook.analysis.planning.options import Offer
from inferbook.analysis.planning.ranking import Choice, Need
from inferbook.analysis.prices import server_cost
from inferbook.analysis.results import Results
from inferbook.analysis.tables import economics
from inferbook.errors import InputError
from inferbook.sizing import cards, cost, models
from inferbook.sizing.speed.case import Load
from inferbook.sizing.speed.prediction import flat
from inferbook.spec.configuration import Configuration
from inferbook.spec.layout import Layout
from inferbook.spec.prices import Prices

GPU_COUNTS = (1, 2, 4, 8)  # those that `plan` offers by default
_ACCURACY_TYPES = {
    "accuracy": "float64",
    "accuracy_kept": "float64",
    **{f"accuracy_{name}": "str" for name in ("verdict", "tasks", "evidence", "source", "link", "statement")},
    "preference": "int64",
}


@dataclass(frozen=True)
class Use:
    """One kind of traffic. Lengths are in tokens, and `cached_len` is the part of the prompt that was sent before.

    `ttft_ms` and `tpot_ms` are the SLO with `concurrency` requests in flight, which is the peak. Each of the `users`
    sends `requests_per_hour` during the working hours of the prices file.
    """

    name: str
    input_len: int
    cached_len: int
    output_len: int
    concurrency: int
    ttft_ms: float
    tpot_ms: float
    users: int
    requests_per_hour: float

    @property
    def context(self) -> int:
        """The context length to serve: the next power of two above a request's length."""
        return 1 << (self.input_len + self.output_len).bit_length()


def shared_endpoint(price: Prices) -> Use:
    """Return the use that the first page, the calculator and the chapter on cost share, from the prices file."""
    return Use(
        name="A shared endpoint",
        input_len=price.task.input_len if price.task else 8192,
        cached_len=0,
        output_len=price.task.output_len if price.task else 1024,
        concurrency=32,
        ttft_ms=5000,
        tpot_ms=50,
        users=price.activity.users,
        requests_per_hour=price.activity.requests_per_hour,
    )


def choices(
    results: Results, price: Prices, uses: Sequence[Use], gpu: str, tolerance: float = paired.TOLERANCE
) -> pd.DataFrame:
    """Return what `inferbook plan` ranks first for each use on the GPU `gpu`. A use that nothing serves has no row.

    The candidates are the experiments' models that are in the catalogue and whose accuracy has been graded, or all of
    them if none has. A row has the fields of its use, the settings, `output_tok_s`, `mean_ttft_ms` and `mean_tpot_ms`
    with their intervals, the accuracy columns of `with_accuracy` and the columns of `economics.bill`. `scaled` says
    that runs under another load corrected the prediction. `serve`, `plan`, `predict` and `price` are commands.
    """
    known = observed.of_observations(results.observations, tolerance)
    names = _models_to_plan(results, known.accuracy)
    offer = Offer(cards.find(gpu), cost.cost_of_gpus(server_cost(price), price.gpus, 1))
    rows = []
    for use in uses:
        load = Load(use.input_len, use.output_len, use.concurrency, cached_len=use.cached_len)
        need = Need(load, use.context, ttft_ms=use.ttft_ms, tpot_ms=use.tpot_ms, routed=bool(use.cached_len))
        choice = _first_choice(names, offer, need, known)
        if choice:
            row = _described(use, choice, price) | _accuracy_columns(known.accuracy, choice.served)
            rows.append(row | _commands(row, names, choice, need, tolerance))
    return pd.DataFrame(rows)


def _models_to_plan(results: Results, records: Records) -> list[str]:
    catalogue, found = models.known(), set()
    for configuration in {one.settings.model: one for one in _family(results) if one.model.recommend}.values():
        with suppress(InputError):
            found.add(cases.model_of(configuration).id)
    names = sorted(name for name in found if name in catalogue and catalogue[name].checkpoints)

    def is_graded(name: str) -> bool:
        checkpoints = catalogue[name].checkpoints.items()
        return any(records.find(Served(name, checkpoint, format, None, None)) for format, checkpoint in checkpoints)

    return list(filter(is_graded, names)) or names


def _first_choice(names: Sequence[str], offer: Offer, need: Need, known: Known) -> Choice | None:
    """More GPUs cost more, so they are tried only until a choice is found against whose accuracy nothing speaks."""
    builds = [build for name in names for build in options.builds(name, [])]
    offered = [replace(one, routed=need.routed) for one in options.options(builds, [offer], GPU_COUNTS[-1])]
    firsts = []
    for gpus in GPU_COUNTS:
        ranked, _ = ranking.rank([one for one in offered if one.layout.gpus == gpus], need, known)
        firsts += ranked[:1]
        if ranked and known.accuracy.preference(ranked[0].served) == 0:
            break
    return min(firsts, key=lambda choice: known.accuracy.preference(choice.served), default=None)


def _described(use: Use, choice: Choice, price: Prices) -> dict[str, object]:
    option, layout = choice.option, choice.option.layout
    throughput, ttft, tpot = choice.figures.values()
    assert throughput and option.monthly_cost
    settings = {
        "evidence": choice.evidence,
        "scaled": choice.scaled,
        "model": option.build.model.id,
        "title": option.build.model.title,
        "quantization": option.build.format,
        "checkpoint": option.build.checkpoint,
        "kv_dtype": choice.kv_dtype,
        "gpus": layout.gpus,
        "parallelism": option.parallelism,
        "replica": str(layout if layout.ep else replace(layout, dp=1)),
        "placement": _placement(layout),
        "servers": option.servers,
    }
    lengths = use.input_len, use.output_len, use.cached_len
    bill = economics.bill(price, option.monthly_cost, throughput.value, use.users, use.requests_per_hour, *lengths)
    figures = flat({"output_tok_s": throughput, "mean_ttft_ms": ttft, "mean_tpot_ms": tpot})
    return asdict(use) | settings | {name: value or math.nan for name, value in figures.items()} | bill


def _placement(layout: Layout) -> str:
    """Return a layout in words that explain its abbreviation."""
    if layout.ep:
        return f"{layout.gpus} GPUs that each take their own requests and share the experts (DP{layout.dp}+EP)"
    each = "one GPU"
    if layout.tp > 1:
        each = f"{layout.tp} GPUs with tensor parallelism (TP{layout.tp})"
    if layout.pp > 1:
        each = f"{layout.pp} GPUs with pipeline parallelism (PP{layout.pp})"
    return each if layout.dp == 1 else f"{layout.dp} replicas of {each}"


def _commands(
    row: dict[str, Any], names: Sequence[str], choice: Choice, need: Need, tolerance: float
) -> dict[str, str]:
    offer, layout, load = choice.option.offer, choice.option.layout, need.load
    launch = shortlist.launch(choice, need)
    lengths = f"--input-len {load.input_len} --output-len {load.output_len}"
    if load.cached_len:
        lengths += f" --cached-len {load.cached_len}"

    plan = f"inferbook plan {' '.join(names)} {lengths} --users {load.concurrency} --context {need.context}"
    plan += f" --ttft-ms {need.ttft_ms:g} --tpot-ms {need.tpot_ms:g} --gpu {offer.card.id}={offer.monthly_cost:.2f}"
    if tolerance != paired.TOLERANCE:
        plan += f" --accuracy-tolerance {100 * tolerance:g}%"

    predict = f"inferbook predict {row['model']} --quantization {row['quantization']} --gpu {offer.card.id} {lengths}"
    predict += f" --concurrency {load.concurrency}"
    for flag, size in {"--tp": layout.tp, "--pp": layout.pp, "--replicas": layout.dp}.items():
        if size > 1:
            predict += f" {flag} {size}"
    if layout.ep:
        predict += " --ep"

    # `cost` spreads a volume over the whole month, so it is told about all the deployments as one server.
    price = f"inferbook cost --monthly-cost {row['monthly_cost']:.2f} --tokens-per-month {row['output_tokens']:.0f}"
    price += f" --tok-s {row['deployments'] * row['output_tok_s']:.1f}"

    variables = [f"{name}={value}" for name, value in launch.env.items()]
    return {"serve": shlex.join(variables + launch.command()), "plan": plan, "predict": predict, "price": price}


def candidates(results: Results) -> pd.DataFrame:
    """Return the rows of the summary on which a recommendation may rest.

    Their deployments are `family` and `rankable`, of a model without `recommend: false`, and either published or
    measured on GPUs with real weights. Where a source states no `context`, it is that of our like configuration.
    """
    barred = {one.settings.model for one in _family(results) if not one.model.recommend}
    rows = results.summary.query("family and rankable")
    on_gpus = (rows["gpus"].fillna(0) > 0) & ~rows["random_weights"]
    rows = rows[~rows["model"].isin(barred) & (on_gpus | (rows["evidence"] == "published"))]
    contexts = {deployment: one.settings.context for deployment, one in _configurations(results).items()}
    return rows.assign(context=rows["context"].fillna(rows["deployment"].map(contexts).astype("Int64")))


def with_accuracy(results: Results, frame: pd.DataFrame, tolerance: float = paired.TOLERANCE) -> pd.DataFrame:
    """Return the frame with the accuracy on record for the checkpoint and KV cache type of each `deployment`.

    It gains `accuracy`, `accuracy_kept` (over BF16's), `accuracy_verdict`, `accuracy_tasks`, `accuracy_evidence`,
    `accuracy_source` and `accuracy_link`, which are NA without a record, and `accuracy_statement` in words.
    `preference` is 0 for deployments to prefer, 1 for those not shown to be no worse, and 2 for those that are worse.
    """
    records, configurations = Records(results.observations, tolerance), _configurations(results)
    wanted, rows = set(frame["deployment"]), {}
    for one in {one.deployment: one for one in results.observations if one.deployment in wanted}.values():
        served = _as_read(Served.of(one), configurations.get(one.deployment))
        rows[one.deployment] = _accuracy_columns(records, served)
    table = pd.DataFrame(rows.values(), index=pd.Index(rows, dtype="str"), columns=list(_ACCURACY_TYPES))
    return frame.join(table.astype(_ACCURACY_TYPES), on="deployment")


def _as_read(served: Served, configuration: Configuration | None) -> Served:
    """What a source leaves unstated is taken from our like configuration."""
    if not configuration:
        return served
    checkpoint = served.checkpoint or configuration.checkpoints["model"].name
    return served._replace(checkpoint=checkpoint, kv_dtype=served.kv_dtype or configuration.settings.kv_dtype)


def _accuracy_columns(records: Records, served: Served) -> dict[str, object]:
    columns = {"accuracy_statement": records.statement(served), "preference": records.preference(served)}
    record = records.find(served)
    if not record:
        return dict.fromkeys(_ACCURACY_TYPES) | columns
    return columns | {
        "accuracy": record.accuracy,
        "accuracy_kept": record.kept,
        "accuracy_verdict": record.verdict,
        "accuracy_tasks": ", ".join(record.tasks),
        "accuracy_evidence": record.origin.evidence,
        "accuracy_source": record.origin.source,
        "accuracy_link": record.origin.link,
    }


def _family(results: Results) -> Sequence[Configuration]:
    in_families = [one for experiment in results.experiments if experiment.family for one in experiment.configurations]
    return [one for one in in_families if not one.settings.power_cap_w]


def _configurations(results: Results) -> dict[str, Configuration]:
    """Each deployment's configuration. For a published one that is our reading: the first with the same settings."""
    plain: dict[tuple[str | None, ...], Configuration] = {}
    for configuration in _family(results):
        settings = configuration.settings
        if not configuration.changes:
            plain.setdefault((settings.model, settings.weights, settings.layout, settings.speculation), configuration)
    found = {}
    for one in results.observations:
        reading = plain.get((one.model, one.quantization, one.parallelism, one.speculative or "none"))
        own_or_read = one.stored.configuration if one.stored else reading
        if one.family and own_or_read:
            found[one.deployment] = own_or_read
    return found
