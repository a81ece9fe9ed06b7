"""The options that several commands share."""

import json
import re
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from inferbook import project
from inferbook.cli import typed
from inferbook.errors import InputError

Json = Annotated[bool, Option("--json", help="Print only JSON on stdout.")]
Results = Annotated[
    Path | None, Option(metavar="DIR", help="The folder of this machine's runs. [default: results/local]")
]
Only = Annotated[
    list[str] | None,
    Option(
        metavar="PATTERN",
        help="Select configurations. Comma-separated terms must all match, as in nvfp4,tp2; repeat to add more.",
    ),
]
Fresh = Annotated[bool, Option("--fresh", help="Measure everything again. The earlier runs are kept.")]
RetryFailed = Annotated[bool, Option("--retry-failed", help="Also measure again what failed or was degraded.")]
Engine = Annotated[str | None, Option(metavar="VERSION|PATH", help="The vLLM to use, unless the experiment sets one.")]
Evict = Annotated[bool, Option("--evict", help="When disk is short, delete checkpoints that inferbook downloaded.")]
SetPowerCaps = Annotated[
    bool, Option("--set-power-caps", help="Let experiments change the GPUs' power caps. Needs root.")
]
Slurm = Annotated[bool, Option("--slurm", help="Measure in Slurm jobs, one for each configuration.")]
Sbatch = Annotated[
    list[str] | None, Option(metavar="OPTIONS", help="Options for sbatch, as in --sbatch='-p gpu -t 4:00:00'.")
]
Hours = Annotated[
    float | None, typed.option("--hours", typed.hours, "N", "Finish within this many hours. The next sweep resumes.")
]
SkipNodeCheck = Annotated[
    bool, Option("--skip-node-check", help="Do not test the compiler, NCCL and data parallelism before measuring.")
]
AccuracyTolerance = Annotated[
    str, Option(metavar="PERCENT", help="The largest loss of accuracy that passes, in percentage points.")
]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask before measuring.")]


def results_folder(results: Path | None) -> Path:
    """Return the folder of this machine's runs: the one given, or else the project's."""
    if results and results.exists() and not results.is_dir():
        raise InputError(f"--results: {results} is a file. Give a folder.")
    return results.resolve() if results else (project.find() or Path.cwd()) / project.LOCAL


def mode(fresh: bool, retry_failed: bool) -> Literal[True, "failed", "all"]:
    """Return what a sweep measures: everything, or what is missing with or without what failed."""
    if fresh:
        return "all"
    return "failed" if retry_failed else True


def print_json(value: object) -> None:
    """Print a command's answer as JSON."""
    print(json.dumps(value, indent=1))


def tolerance(flag: str, written: str, example: str) -> float:
    """Return a percentage as a fraction. Its sign is required, since 1 might mean 1% or 100%."""
    percent = re.fullmatch(r"(\d{1,2}(\.\d+)?) ?%", written)
    if not percent:
        raise InputError(f"{flag}: '{written}' is not a percentage below 100. Write it as {example}.")
    return float(percent[1]) / 100
