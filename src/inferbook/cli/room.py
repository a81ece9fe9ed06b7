"""`inferbook room` and `inferbook finetune`."""

from dataclasses import asdict
from typing import Annotated

from inferbook.cli import options, sizing_options, text, typed
from inferbook.cli.json_keys import with_new_names
from inferbook.cli.typed import option
from inferbook.errors import InputError
from inferbook.sizing import cards, models
from inferbook.sizing import finetune as training
from inferbook.sizing import room as facility
from inferbook.texts import counted

# The panels of --help
_POWER = "Power and cooling"
_FEED = "Your own power feed"
_TRAINING = "Training"

PowerCap = Annotated[
    float | None,
    option("--power-cap-w", typed.measure("w"), "W", "Each GPU's power cap. [default: its rating]", _POWER),
]
Cpus = Annotated[int, option("--cpus", typed.count, "N", "The number of CPU sockets.", _POWER)]
CpuWatts = Annotated[float, option("--cpu-w", typed.measure("w"), "W", "Each CPU's rated power.", _POWER)]
Rise = Annotated[float, option("--rise-c", typed.measure("c"), "C", "Air temperature rise, inlet to outlet.", _POWER)]
Volts = Annotated[float | None, option("--volts", typed.measure("v"), "V", "Voltage, line to line if 3-phase.", _FEED)]
Amps = Annotated[float | None, option("--amps", typed.measure("a"), "A", "Rated current.", _FEED)]
Phases = Annotated[int | None, option("--phases", typed.count, "N", "1 or 3. [default: 1]", _FEED)]
MicroBatch = Annotated[int, option("--batch-tokens", typed.tokens, "N", "Tokens in one GPU's micro-batch.", _TRAINING)]
AdapterFraction = Annotated[
    float,
    option(
        "--lora-fraction",
        typed.share,
        "X",
        "The fraction of parameters that QLoRA trains.",
        _TRAINING,
        "--adapter-share",
    ),
]


def room(
    gpus: sizing_options.Gpus,
    gpu: sizing_options.GpuName = sizing_options.DEFAULT_GPU,
    cap_w: PowerCap = None,
    cpus: Cpus = facility.CPUS,
    cpu_w: CpuWatts = facility.CPU_W,
    rise_c: Rise = facility.RISE_C,
    volts: Volts = None,
    amps: Amps = None,
    phases: Phases = None,
    json: options.Json = False,
) -> None:
    """Estimate a GPU server's wall power, power feed, airflow, CPU cores and RAM."""
    card = cards.find(gpu)
    if cap_w and cap_w > card.power_w:
        raise InputError(f"--power-cap-w: {cap_w:g} is above the {card.power_w:g} W of the {card.title}.")
    if (volts or amps or phases) and not (volts and amps):
        raise InputError("To check a power feed of your own, give both --volts and --amps.")
    feeds = [facility.Feed(volts, amps, phases or 1)] if volts and amps else facility.FEEDS
    gpu_w = cap_w or card.power_w
    wall_kw = facility.wall_kw(gpus, gpu_w, cpus, cpu_w)
    airflow_cfm = facility.airflow_cfm(wall_kw, rise_c)
    cores = facility.host_cores(gpus)
    memory_gb = facility.host_memory_gb(card, gpus)
    if json:
        carried = [asdict(feed) | {"planned_kw": feed.planned_kw, "servers": feed.servers(wall_kw)} for feed in feeds]
        options.print_json(
            {
                "wall_kw": wall_kw,
                "airflow_cfm": airflow_cfm,
                "host_cores": cores,
                "host_memory_gb": memory_gb,
                "feeds": carried,
                "evidence": "predicted",
            }
        )
        return

    print(f"A server with {gpus} x {card.title} at {gpu_w:g} W each draws {wall_kw:.2f} kW at the wall (predicted).")
    lines = [
        ("Cooling airflow", f"{airflow_cfm:,.0f} CFM, for a temperature rise of {rise_c:g} C"),
        ("CPU and RAM", f"at least {cores} CPU cores and {memory_gb:,} GB of RAM"),
    ]
    for feed in feeds:
        servers = feed.servers(wall_kw)
        verdict = f"enough for {counted(servers, 'server')}" if servers else "too small"
        supply = f"{feed.planned_kw:.2f} kW usable, at {facility.FEED_MARGIN:.0%} of its rating"
        lines.append((f"{feed} feed", f"{verdict} ({supply})"))
    text.table(lines)
    memory_rule = f"{facility.HOST_MEMORY_FACTOR} times the GPUs' memory as RAM"
    text.notes([f"The host is sized by a rule of thumb: {facility.CORES_PER_GPU} cores per GPU, and {memory_rule}."])


def finetune(
    name: sizing_options.ModelName,
    gpus: sizing_options.Gpus,
    gpu: sizing_options.GpuName = sizing_options.DEFAULT_GPU,
    tokens: MicroBatch = 8192,
    adapter_fraction: AdapterFraction = training.ADAPTER_SHARE,
    json: options.Json = False,
) -> None:
    """Estimate the minimum memory for full and QLoRA fine-tuning, with and without offloading to the host."""
    model = models.find(name)
    card = cards.find(gpu)
    activations_gb = training.activations_gb(model.architecture, tokens)
    needs = training.needs(model.parameters.total, gpus, activations_gb, adapter_fraction)
    if json:
        records = [
            asdict(need) | {"card_gb": need.card_gb, "fits": need.fits(card), "evidence": "predicted"} for need in needs
        ]
        options.print_json([with_new_names(record) for record in records])
        return

    subject = f"{model.title} ({model.parameters.total / 1e9:.1f} billion parameters)"
    fitting = sum(need.fits(card) for need in needs)
    print(f"{subject} can be fine-tuned on {gpus} x {card.title} with {fitting} of {len(needs)} methods (predicted).")
    lines = [("METHOD", "MEMORY PER GPU (GB)", "HOST MEMORY (GB)", "FITS THE GPU")]
    for need in needs:
        lines.append((need.method, f"{need.card_gb:,.0f}", f"{need.host_gb:,.0f}", "yes" if need.fits(card) else "no"))
    text.table(lines)
    text.notes(
        [
            "Full fine-tuning trains all weights, sharded over the GPUs.",
            "QLoRA trains adapters on 4-bit base weights. Every GPU holds all of those, however many GPUs there are.",
            "Offloading keeps the optimizer's state in host memory.",
            "These are lower bounds: they leave out the framework's buffers and the current layer's activations.",
        ]
    )
