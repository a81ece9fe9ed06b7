"""`inferbook plan`."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from inferbook import project
from inferbook.cli import options, predict, sizing_options, typed
from inferbook.cli.sizing_options import DEFAULT_GPU, WORKLOAD
from inferbook.cli.typed import option
from inferbook.errors import InputError
from inferbook.sizing import cards, pool
from inferbook.spec.layout import MAX_GPUS
from inferbook.texts import money

if TYPE_CHECKING:
    from inferbook.analysis.planning.options import Build, Offer
    from inferbook.cli.plan_text import PriceOrigin

_PRICES = "experiments/prices.yml"
_USUAL_COUNTS = (1, 2, 4, 8)

# The panels of --help
_SLO = "SLO"
_CANDIDATES = "Candidates to compare"
_SHORTLIST = "Shortlist to benchmark"

Models = Annotated[list[str], Argument(metavar="MODEL...", help="Catalogue names, Hugging Face ids or folders.")]
Users = Annotated[
    int | None,
    option(
        "--users",
        typed.count,
        "N",
        "Users of the server. Each counts as one request in flight, unless you give --active or --rate.",
        WORKLOAD,
        alias="--people",
    ),
]
Active = Annotated[
    float | None,
    option("--active", typed.share, "FRACTION", "The fraction of users with a request in flight.", WORKLOAD),
]
Context = Annotated[int | None, option("--context", typed.tokens, "N", "The longest request, in tokens.", WORKLOAD)]
Rate = Annotated[
    float | None, option("--rate", typed.request_rate, "R", "Requests per second, arriving at random.", WORKLOAD)
]
_LIMIT_HELP = "The limit on the mean time {}, or with --rate or --trace on each request's."
Ttft = Annotated[
    float | None, option("--ttft-ms", typed.milliseconds, "MS", _LIMIT_HELP.format("to first token"), _SLO)
]
Tpot = Annotated[
    float | None, option("--tpot-ms", typed.milliseconds, "MS", _LIMIT_HELP.format("per output token"), _SLO)
]
Attainment = Annotated[
    float | None,
    option("--attainment", typed.share, "FRACTION", "Requests that must meet the SLO. [default: 90%]", _SLO),
]
Offers = Annotated[
    list[str] | None,
    Option(
        "--gpu",
        metavar="ID[=PRICE]",
        help=f"A kind of GPU, and the monthly cost of one. Repeat to compare. [default: {DEFAULT_GPU}]",
        rich_help_panel=_CANDIDATES,
    ),
]
MostGpus = Annotated[
    int | None, option("--gpus", typed.gpus, "N", "Try N GPUs, and each of 1, 2, 4 and 8 that is fewer.", _CANDIDATES)
]
GpuCounts = Annotated[
    str | None,
    Option(metavar="N,N", help="Try these numbers of GPUs. [default: 1,2,4,8]", rich_help_panel=_CANDIDATES),
]
ShowRejected = Annotated[
    bool, Option("--rejected", help="List each rejected candidate with its reason.", rich_help_panel=_CANDIDATES)
]
Quantizations = Annotated[
    list[str] | None,
    option(
        "--quantization",
        pool.parse_format,
        "FORMAT",
        f"{sizing_options.QUANTIZATIONS}. Repeat to compare. [default: all in the catalogue]",
        _CANDIDATES,
        alias="--weights",
    ),
]
Write = Annotated[
    Path | None,
    Option(metavar="FILE", help="Write the best configurations as an experiment.", rich_help_panel=_SHORTLIST),
]
Top = Annotated[int, option("--top", typed.count, "N", "How many configurations to write.", _SHORTLIST)]


def plan(
    names: Models,
    input_len: predict.InputLen = None,
    output_len: predict.OutputLen = None,
    cached_len: predict.CachedLen = None,
    users: Users = None,
    active: Active = None,
    rate: Rate = None,
    trace: predict.TraceFile = None,
    seconds: predict.Seconds = None,
    time_unit: predict.TimeUnit = None,
    context: Context = None,
    ttft_ms: Ttft = None,
    tpot_ms: Tpot = None,
    attainment: Attainment = None,
    gpu: Offers = None,
    gpus: MostGpus = None,
    gpu_counts: GpuCounts = None,
    quantizations: Quantizations = None,
    kv_dtype: sizing_options.KvDtype = None,
    accuracy_tolerance: options.AccuracyTolerance = "1%",
    rejected: ShowRejected = False,
    write: Write = None,
    top: Top = 5,
    results: options.Results = None,
    json: options.Json = False,
) -> None:
    """Rank the GPUs, quantizations and parallelism that meet an SLO, by accuracy, then cost. Exits 1 if none does."""
    from inferbook.analysis.planning import arrivals, observed, ranking, shortlist
    from inferbook.analysis.planning import options as candidates
    from inferbook.cli import plan_load, plan_text
    from inferbook.store.files import write_file

    counts = _gpu_counts(gpus, gpu_counts)
    if write and write.exists():
        raise InputError(f"--write: {write} exists. Name a new file; nothing was changed.")
    if results and not results.is_dir():
        raise InputError(f"--results: {results} is not a folder.")
    tolerance = options.tolerance("--accuracy-tolerance", accuracy_tolerance, "1%")
    lengths = input_len, output_len, cached_len or 0
    flags = plan_load.Flags(*lengths, users, active, rate, trace, seconds, time_unit, ttft_ms, tpot_ms, attainment)
    asked = plan_load.read(flags, context, kv_dtype or "auto")

    offers, prices = _offers(gpu or [DEFAULT_GPU])
    offered = candidates.options(_builds(names, quantizations or []), offers, max(counts))
    offered = [replace(one, routed=asked.need.routed) for one in offered if one.layout.gpus in counts]
    known = observed.of_project(options.results_folder(results), tolerance)
    if asked.demand:
        ranked, refused, unsimulated = arrivals.rank(offered, asked.demand, known, top)
        found = plan_text.Plan(asked, ranked, refused, known.accuracy, prices, unsimulated)
    else:
        found = plan_text.Plan(asked, *ranking.rank(offered, asked.need, known), known.accuracy, prices)
    if write and found.ranked:
        best = shortlist.best(found.ranked, asked.need, top)
        write_file(write, shortlist.experiment(best, asked.need, asked.workload).encode())
        print(f"Wrote the best configurations; `inferbook run {write}` measures them.", file=sys.stderr)
    if json:
        options.print_json({"users": users, "rate": rate} | plan_text.as_json(found))
    else:
        plan_text.show(found, rejected)
    raise Exit(0 if found.ranked else 1)


def _gpu_counts(most: int | None, listed: str | None) -> set[int]:
    """Return the numbers of GPUs to offer."""
    if most and listed:
        raise InputError("Give --gpus or --gpu-counts, not both.")
    try:
        counts = {typed.gpus(count) for count in listed.replace(",", " ").split()} if listed else set()
    except ValueError as problem:
        raise InputError(f"--gpu-counts: a number in '{listed}' {problem}") from None
    if not counts:
        most = most or _USUAL_COUNTS[-1]
        counts = {most, *(count for count in _USUAL_COUNTS if count < most)}
    if max(counts) > MAX_GPUS:
        flag = "--gpu-counts" if listed else "--gpus"
        raise InputError(f"{flag}: a plan is for one server of at most {MAX_GPUS} GPUs. Plan for a part of the users.")
    return counts


def _builds(names: Sequence[str], quantizations: Sequence[str]) -> "list[Build]":
    """Return each checkpoint once, even if two names stand for it."""
    from inferbook.analysis.planning.options import builds

    formats = [pool.parse_format(quantization) for quantization in dict.fromkeys(quantizations)]
    distinct = {}
    for name in names:
        for build in builds(name, formats):
            distinct[build.model.id, build.format, build.checkpoint] = build
    return list(distinct.values())


def _offers(given: Sequence[str]) -> "tuple[list[Offer], PriceOrigin]":
    """Return the GPUs with their prices, and the origin of any price that the user did not give."""
    from inferbook.analysis.planning.options import Offer
    from inferbook.cli.plan_text import PriceOrigin

    distinct = list(dict.fromkeys(given))
    offers = []
    origin = PriceOrigin()
    for text in distinct:
        name, has_price, price = text.partition("=")
        card = cards.find(name)
        monthly_cost = None
        if has_price:
            try:
                monthly_cost = typed.large_sum(price.strip().lower())
            except ValueError as problem:
                raise InputError(f"--gpu {name}: the price '{price}' {problem}") from None
        elif card.id == DEFAULT_GPU:
            monthly_cost, origin = _default_price()
        if not monthly_cost and len(distinct) > 1:
            raise InputError(f"GPUs are compared by price. Give the monthly cost of one GPU: --gpu {name}=PRICE.")
        offers.append(Offer(card, monthly_cost))
    return offers, origin


def _default_price() -> "tuple[float, PriceOrigin]":
    """Return the default GPU's monthly cost, and where it is from."""
    from inferbook.analysis.prices import server_cost
    from inferbook.cli.plan_text import PriceOrigin
    from inferbook.spec import prices

    root = project.find()
    if root and (root / _PRICES).is_file():
        server = prices.load(root / _PRICES)
        origin = f"is from {_PRICES}"
    else:
        server = prices.load(project.TEMPLATE / _PRICES)
        origin = "is only an example"
    monthly_cost = server_cost(server) / server.gpus
    price = money(monthly_cost, server.currency)
    note = f"The price of {price} per GPU per month {origin}. Give yours as --gpu {DEFAULT_GPU}=PRICE."
    return monthly_cost, PriceOrigin(note, server.currency)
