"""`inferbook room` and `inferbook finetune`."""

from dataclasses import asdict
from typing import Annotated

from inferbook.cli import options, served, text, typed
from inferbook.cli.typed import option
from inferbook.errors import InputError
from inferbook.sizing import cards, models
from inferbook.sizing import finetune as training
from inferbook.sizing import room as arithmetic

_WATTS = typed.measure("w")


def room(
    gpus: served.Gpus,
    gpu: served.CardName = served.DEFAULT_CARD,
    cap_w: Annotated[float | None, option("--power-cap-w", _WATTS, "W", "[default: the card's rating]")] = None,
    cpus: Annotated[int, option("--cpus", typed.count, "N", "Processors.")] = arithmetic.CPUS,
    cpu_w: Annotated[float, option("--cpu-w", _WATTS, "W", "Each one's rating.")] = arithmetic.CPU_W,
    rise_c: Annotated[float, option("--rise-c", typed.measure("c"), "C", "The air's warming.")] = arithmetic.RISE_C,
    volts: Annotated[float | None, option("--volts", typed.measure("v"), "V", "Of a feed of your own.")] = None,
    amps: Annotated[float | None, option("--amps", typed.measure("a"), "A", "Its rating.")] = None,
    phases: Annotated[int | None, option("--phases", typed.count, "N", "1 or 3. [default: 1]")] = None,
    json: options.Json = False,
) -> None:
    """Wall power, feeds, airflow and the host that a server needs."""
    card = cards.find(gpu)
    if cap_w and cap_w > card.power_w:
        raise InputError(f"--power-cap-w: {cap_w:g} is above the {card.power_w:g} W of the {card.title}.")
    if (volts or amps or phases) and not (volts and amps):
        raise InputError("A feed of your own needs both --volts and --amps.")
    feeds = [arithmetic.Feed(volts, amps, phases or 1)] if volts and amps else arithmetic.FEEDS
    kw = arithmetic.wall_kw(gpus, cap_w or card.power_w, cpus, cpu_w)
    cfm, cores = arithmetic.airflow_cfm(kw, rise_c), arithmetic.host_cores(gpus)
    memory_gb = arithmetic.host_memory_gb(card, gpus)
    if json:
        carried = [asdict(feed) | {"planned_kw": feed.planned_kw, "servers": feed.servers(kw)} for feed in feeds]
        host = {"host_cores": cores, "host_memory_gb": memory_gb}
        options.print_json({"wall_kw": kw, "airflow_cfm": cfm, **host, "feeds": carried, "evidence": "predicted"})
        return
    print(f"{gpus} x {card.title} at {cap_w or card.power_w:g} W (predicted)")
    lines = [("At the wall", f"{kw:.2f} kW"), ("Airflow", f"{cfm:,.0f} CFM at a rise of {rise_c:g} C")]
    lines.append(("Host", f"at least {cores} cores and {memory_gb:,} GB"))
    for feed in feeds:
        carries = f"carries {n}" if (n := feed.servers(kw)) else "too small"
        lines.append((str(feed), f"{feed.planned_kw:.2f} kW at {arithmetic.FEED_MARGIN:.0%} of its rating: {carries}"))
    text.table(lines)


def finetune(
    name: served.ModelName,
    gpus: served.Gpus,
    gpu: served.CardName = served.DEFAULT_CARD,
    tokens: Annotated[int, option("--batch-tokens", typed.tokens, "N", "In one card's micro-batch.")] = 8192,
    adapter: Annotated[
        float, option("--adapter-share", typed.share, "SHARE", "QLoRA's trained part.")
    ] = training.ADAPTER_SHARE,
    json: options.Json = False,
) -> None:
    """The least memory that full and QLoRA fine-tuning need, with and without offloading to the host."""
    model, card = models.find(name), cards.find(gpu)
    needs = training.needs(model.parameters.total, gpus, training.activations_gb(model.architecture, tokens), adapter)
    if json:
        options.print_json(
            [asdict(n) | {"card_gb": n.card_gb, "fits": n.fits(card), "evidence": "predicted"} for n in needs]
        )
        return
    print(f"{model.title}, {model.parameters.total / 1e9:.1f} billion parameters, on {gpus} x {card.title} (predicted)")
    lines = [(n.method, f"{n.card_gb:,.0f}", f"{n.host_gb:,.0f}", "yes" if n.fits(card) else "no") for n in needs]
    text.table([("METHOD", "GB A CARD", "GB IN THE HOST", "FITS THE CARD"), *lines])
    text.notes(["These are floors: a framework's buffers and the layer being computed come on top."])
