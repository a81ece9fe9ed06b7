"""GPUs and the server around them: data sheets, the deployments that meet a need, power feeds and fine-tuning."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace

import pandas as pd

from inferbook.analysis import labels
from inferbook.analysis.planning import options, ranking
from inferbook.sizing import cards, finetune, models, pool, room, rules
from inferbook.sizing.speed.case import Load
from inferbook.store import addresses

_RATINGS = ["memory_gib", "bandwidth_gb_s", "bf16_tflops", "power_w", "pcie_generation", "nvlink_gb_s"]


def data_sheets() -> pd.DataFrame:
    """Return the catalogue's GPUs, indexed by `gpu`, with their `title` and ratings. NA is what no source gave.

    The ratings are `memory_gib`, `bandwidth_gb_s`, `bf16_tflops`, `power_w`, `pcie_generation` and `nvlink_gb_s`.
    """
    rows = {gpu: [getattr(card, name) for name in ["title", *_RATINGS]] for gpu, card in cards.known().items()}
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["title", *_RATINGS]).rename_axis("gpu")
    return table.astype(dict.fromkeys(_RATINGS, "float64") | {"pcie_generation": "Int64"}).assign(evidence="published")


def data_sheet_sources(gpus: Iterable[str], sources: pd.DataFrame) -> pd.DataFrame:
    """Return the `source` and `link` of each work that these GPUs' ratings cite. `sources` is `Results.sources`.

    For a GPU without `cites`, the text of its `source` stands in.
    """
    works = {row.id: (row.short, row.link) for row in sources.itertuples()}
    cited = [work for card in map(cards.find, gpus) for work in card.cites or [card.source]]
    rows = [works.get(work) or _outside_the_bibliography(work) for work in cited]
    return pd.DataFrame(rows, columns=["source", "link"], dtype="str").drop_duplicates().assign(evidence="published")


def _outside_the_bibliography(work: str) -> tuple[str, str | None]:
    """Return a name, and a link if the work is a web page."""
    if name := addresses.name(work):
        return name, work
    return work, None


def meeting(needs: pd.DataFrame, gpu_counts: Sequence[int]) -> pd.DataFrame:
    """Return each need once for every deployment on so many `gpus` that is predicted to hold its load and meet its SLO.

    A need has the columns `model`, `quantization`, `gpu`, `input_len`, `output_len`, `concurrency` and `slo_tpot_ms`.
    A deployment adds `parallelism`, its `label`, `output_tok_s` and `tpot_ms`. Expert parallelism is not offered,
    because the speed model was not checked on it.
    """
    rows = []
    for row in needs.to_dict("records"):
        build = options.Build(models.find(row["model"]), pool.parse_format(row["quantization"]), row["model"])
        offered = options.options([build], [options.Offer(cards.find(row["gpu"]), None)], max(gpu_counts))
        offered = [option for option in offered if option.layout.gpus in gpu_counts and not option.layout.ep]
        load = Load(row["input_len"], row["output_len"], row["concurrency"])
        choices, _ = ranking.rank(offered, ranking.Need(load, load.context, tpot_ms=row["slo_tpot_ms"]))
        for choice in choices:
            parallelism, layout = choice.option.parallelism, choice.option.layout
            replica = labels.parallelism(str(replace(layout, dp=1)), layout.tp * layout.pp)
            label = f"{layout.dp} replicas of {replica}" if layout.dp > 1 else replica
            figures = {name: figure.value for name, figure in choice.figures.items() if figure}
            rows.append(row | {"parallelism": parallelism, "label": label, "gpus": layout.gpus} | figures)
    added = {"parallelism": "str", "label": "str", "gpus": "int64", "output_tok_s": "float64", "tpot_ms": "float64"}
    dtypes = needs.dtypes.to_dict() | added
    return pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes).assign(evidence="predicted")


def feeds() -> pd.DataFrame:
    """Return the usual power feeds, smallest first: `feed` in words, `volts`, `amps`, `phases` and `planned_kw`."""
    return pd.DataFrame({"feed": str(feed), **asdict(feed), "planned_kw": feed.planned_kw} for feed in room.FEEDS)


def fine_tuning(model: str, gpu: str, gpu_counts: Sequence[int], context: int) -> pd.DataFrame:
    """Return the least memory that each `method` needs to train the model's `parameters` on so many `gpus`.

    `gpu_gb` is on each GPU, with the activations of `context` tokens, and `fits` says whether `gpu` has that much.
    `host_gb` is in the host. Both are decimal gigabytes.
    """
    found, card = models.find(model), cards.find(gpu)
    activations_gb = finetune.activations_gb(found.architecture, context)
    table = pd.DataFrame(
        {"method": need.method, "gpus": gpus, "gpu_gb": need.card_gb, "host_gb": need.host_gb, "fits": need.fits(card)}
        for gpus in gpu_counts
        for need in finetune.needs(found.parameters.total, gpus, activations_gb)
    )
    return table.assign(parameters=found.parameters.total, evidence="predicted")


def allowances() -> pd.DataFrame:
    """Return the fixed numbers in the arithmetic of the room, the host, fine-tuning and the users-per-GPU rule.

    Each has a `value` and a `meaning` with its unit, and is indexed by its name.
    """
    rows = {
        "rule_fraction": (rules.RULE_SHARE, "Fraction of a GPU's memory that the users-per-GPU rule keeps"),
        "rule_reserve_gib": (rules.RULE_RESERVE_GIB, "GiB that the rule takes off that"),
        "rest_fraction": (room.REST, "Power of the rest of the server, over that of the GPUs and CPUs"),
        "feed_fraction": (room.FEED_MARGIN, "Fraction of a feed's rating that is planned with"),
        "cores_per_gpu": (room.CORES_PER_GPU, "Physical cores in the host for each GPU"),
        "host_memory_factor": (room.HOST_MEMORY_FACTOR, "The host's memory over that of its GPUs"),
        "trained_bytes": (finetune.WEIGHT_BYTES + finetune.GRADIENT_BYTES, "Bytes of a weight and its gradient"),
        "optimizer_bytes": (finetune.OPTIMIZER_BYTES, "Bytes in the optimizer for each trained parameter"),
        "frozen_bytes": (finetune.FROZEN_BYTES, "Bytes of a frozen parameter under QLoRA"),
        "adapter_fraction": (finetune.ADAPTER_SHARE, "QLoRA's trained parameters over the model's"),
    }
    return pd.DataFrame.from_dict(rows, orient="index", columns=["value", "meaning"]).rename_axis("allowance")
