"""`inferbook plan`."""

import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from inferbook import project
from inferbook.cli import options, served, typed
from inferbook.cli.typed import option
from inferbook.errors import InputError
from inferbook.sizing import cards, pool
from inferbook.sizing.speed.case import Load
from inferbook.spec.layout import MAX_GPUS

if TYPE_CHECKING:
    from inferbook.analysis.planning.options import Offer

Formats = Annotated[list[str] | None, option("--weights", pool.parse_format, "FORMAT", "[default: all that it has]")]
Cards = Annotated[list[str] | None, Option("--gpu", metavar="ID[=PRICE]", help="A card, and one's cost a month.")]


def _offers(given: Sequence[str]) -> "tuple[list[Offer], str]":
    """The cards with their prices, and a sentence on any price that the user did not give."""
    from inferbook.analysis.economics import server_cost
    from inferbook.analysis.planning.options import Offer
    from inferbook.spec import prices

    offers, note = [], ""
    for name, sign, price in (text.partition("=") for text in dict.fromkeys(given)):
        card = cards.find(name)
        try:
            monthly = typed.large_sum(price.strip().lower()) if sign else None
        except ValueError as problem:
            raise InputError(f"--gpu {name}: the price '{price}' {problem}") from None
        if not sign and card.id == served.DEFAULT_CARD:
            own = project.find() and (project.root() / "experiments/prices.yml").is_file()
            server = prices.load((project.root() if own else project.TEMPLATE) / "experiments/prices.yml")
            monthly = server_cost(server) / server.gpus
            origin = "experiments/prices.yml" if own else "the two-card article's illustration"
            note = f"The price of {monthly:,.0f} a card and month is from {origin}; --gpu {card.id}=PRICE replaces it."
        if not monthly and len({*given}) > 1:
            raise InputError(f"Cards are compared by their prices. Give one's cost a month: --gpu {name}=PRICE.")
        offers.append(Offer(card, monthly))
    return offers, note


def plan(
    names: Annotated[list[str], Argument(metavar="MODEL...", help="Catalogue names, Hugging Face ids or folders.")],
    input_len: served.InputLen,
    output_len: served.OutputLen,
    people: Annotated[int, option("--people", typed.count, "N", "Who use the server.")],
    active: Annotated[float, option("--active", typed.share, "SHARE", "Of them, waiting for an answer at once.")] = 1.0,
    ttft_ms: Annotated[float | None, option("--ttft-ms", typed.milliseconds, "MS", "Most to the first token.")] = None,
    tpot_ms: Annotated[float | None, option("--tpot-ms", typed.milliseconds, "MS", "Most for each token.")] = None,
    gpu: Cards = None,
    gpus: Annotated[int, option("--gpus", typed.gpus, "N", "The most cards to use.")] = 8,
    weights: Formats = None,
    kv_dtype: served.KvDtype = None,
    context: Annotated[int | None, option("--context", typed.tokens, "N", "The longest request to accept.")] = None,
    top: Annotated[int, option("--top", typed.count, "N", "How many to write.")] = 5,
    write: Annotated[Path | None, Option(metavar="FILE", help="Write the best as an experiment file.")] = None,
    results: options.Results = None,
    json: options.Json = False,
) -> None:
    """Rank the layouts that serve a load by cost. Repeat --gpu and --weights to compare several."""
    from inferbook.analysis.planning import observed, ranking, shortlist
    from inferbook.analysis.planning import options as choices
    from inferbook.cli import plan_text
    from inferbook.store.files import write_file
    from inferbook.store.folder import Store

    load = Load(input_len, output_len, max(1, math.ceil(people * active - 1e-9)))
    if gpus > MAX_GPUS:
        raise InputError(f"--gpus: a plan is for one server, of at most {MAX_GPUS} cards. Divide the people.")
    if context and context < load.context:
        raise InputError(f"--context {context:,} is less than a request's {load.context:,} tokens.")
    if write and write.exists():
        raise InputError(f"--write: {write} exists. Name a new file; nothing was changed.")
    if results and not results.is_dir():
        raise InputError(f"--results: {results} is not a folder.")
    need = ranking.Need(load, context or 1024 * math.ceil(load.context / 1024), kv_dtype or "auto", ttft_ms, tpot_ms)
    formats = [pool.parse_format(format) for format in dict.fromkeys(weights or ())]
    builds = {(b.model.id, b.format, b.checkpoint): b for name in names for b in choices.builds(name, formats)}
    offers, note = _offers(gpu or [served.DEFAULT_CARD])
    stores = [Store(options.results_folder(results)), Store((project.find() or project.TEMPLATE) / project.SHIPPED)]
    ranked, rejected = ranking.rank(choices.options([*builds.values()], offers, gpus), need, observed.collect(stores))
    if write and ranked:
        write_file(write, shortlist.experiment(shortlist.best(ranked, need, top), need).encode())
        print(f"Wrote the best configurations; `inferbook run {write}` measures them.", file=sys.stderr)
    if json:
        options.print_json(plan_text.as_json(ranked, rejected, need))
    else:
        plan_text.show(ranked, rejected, need, note)
    raise Exit(0 if ranked else 1)
