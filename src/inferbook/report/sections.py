"""What every chapter says about its experiment in the same way: its evidence, its configurations, and what failed."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from inferbook import project
from inferbook.analysis import labels
from inferbook.analysis.results import Results
from inferbook.analysis.tables import experiments, traffic
from inferbook.report import formats
from inferbook.report.passages import Part, passage, say
from inferbook.report.rendering import Html, render
from inferbook.report.tables import Table, show
from inferbook.spec import prices
from inferbook.spec.prices import Prices

_MOST_UNFOLDED_PROBLEMS = 6


def load_prices(path: str | Path) -> Prices:
    """Return the contents of a prices file. A relative path starts at the project's root."""
    return prices.load(project.root() / path)


def coverage(results: Results, family: bool = False) -> Html:
    """Return sentences on how many configurations were measured, and where. `family` leaves out other experiments."""
    matrix = experiments.matrix(results)
    measured = results.deployments.query("evidence == 'measured'")
    if family:
        matrix = matrix[matrix["family"]]
        measured = measured[measured["experiment"].isin(matrix["experiment"]) & ~measured["capped"]]
    total = formats.count(len(matrix), "configuration")
    running = measured.loc[measured["running"], "source"].unique()
    started = Counter(measured.loc[~measured["running"], "source"])
    subject = "this experiment" if matrix["experiment"].nunique() == 1 else "these experiments"
    unmeasured = f"inferbook has not measured {subject} ({total}). To measure on your own GPUs, run `make book`."
    return passage(
        [say(f"inferbook ran {number} of {total} on {source}.", "measured") for source, number in started.items()],
        [say(f"The workloads ran on the {source}.", "measured") for source in running],
        None if started or len(running) else unmeasured,
        say("", lead="Runs with random weights are included. They say nothing about any real model.")
        if measured["random_weights"].any()
        else None,
    )


def aside(*parts: Part) -> Html:
    """Return sentences as one paragraph of small print. The parts are as for `passage`."""
    content = passage(*parts)
    return render("aside", content=content) if content else content


def basis(results: Results, *further: Part) -> Html:
    """Return the small print that opens a chapter: what was measured, and whose published figures are used."""
    names = [experiment.name for experiment in results.experiments]
    family = any(experiment.family for experiment in results.experiments)
    published = results.deployments.query("evidence == 'published'")
    used = published[published["family"] | published["experiment"].isin(names)]
    titles = results.sources.loc[results.sources["short"].isin(used["source"]), "title"]
    parts = [coverage(results, family and len(names) > 1)]
    if len(titles):
        cited = " and ".join(f"“{title}”" for title in titles)
        parts.append(say(f"Figures are quoted from {cited}, whose workloads may differ from ours.", used))
    if results.outdated:
        runs = formats.count(results.outdated, "stored run")
        parts.append(say(f"This page leaves out {runs} whose settings are no longer in the experiment files."))
    return aside(parts, further)


def matrix(results: Results) -> Table | Html:
    """Return a folded table of every configuration: who chose it, and whether it was measured."""
    table = experiments.matrix(results)
    return show(
        table,
        {"configuration": "Configuration", "state": "Status", "gpus": "GPUs", "named_by": "Chosen by"},
        by="title",
        caption="To run one configuration alone, pass its name to `--only`. "
        "Where an article chose a configuration but left a setting unstated, we filled it in.",
        folded=f"The experiment's {formats.count(len(table), 'configuration')}, and what was measured",
    )


def workloads(results: Results) -> Table | Html:
    """Return a table of the experiment's workloads."""
    table = experiments.workloads(results)[["workload", "shape"]].drop_duplicates()
    return show(table, {"workload": "Workload", "shape": "Request lengths, concurrency and SLO"})


def shapes(results: Results, names: Iterable[str]) -> str:
    """Return a sentence for each of these workloads with its tokens in and out and its concurrency, for a caption.

    Where experiments give one name different shapes, that of the experiments which compare models is given.
    """
    table = experiments.workloads(results)
    named = table[table["workload"].isin(list(names))]
    if named.groupby("workload")["shape"].nunique().gt(1).any():
        comparing = named["experiment"].isin(experiments.matrix(results).query("family")["experiment"])
        named = named[comparing | ~named["workload"].isin(named.loc[comparing, "workload"])]
    sentences = (f"`{name}`: {shape}." for name, shape in zip(named["workload"], named["shape"], strict=True))
    return " ".join(dict.fromkeys(sentences))


def terms(rows: pd.DataFrame) -> str:
    """Return sentences that explain the abbreviations in these rows' `parallelism` and `speculative`, such as TP2."""
    return labels.explained(rows["parallelism"].dropna(), rows["speculative"].dropna())


def attainment(results: Results) -> Table | Html:
    """Return a table of the requests that met each workload's SLO, or nothing if no measured workload has one."""
    table = traffic.attainment(results)
    headings = {"workload": "Workload", "slo": "SLO", "mean": "SLO attainment", "outcome": "Outcome"}
    return show(
        table.assign(outcome=table["met"].map({True: "met", False: "missed"})),
        headings,
        formats={"mean": ".1%"},
        by="name",
        caption="SLO attainment is the fraction of requests that met the latency limits. A failed request is a miss.",
    )


def problems(results: Results, empty: str = "", folded: bool = False) -> Table | Html:
    """Return a table of each failure with its cause and remedy, and of each warning. A long one is always folded."""
    failures = results.failures.query("evidence == 'measured' or family")
    lost = failures["failed_fraction"].map(formats.percent).astype("str") + " of the requests failed"
    lost = lost.mask(failures["approximate"].astype(bool), "About " + lost)
    failures = failures.assign(
        problem=lost.where(failures["workload"].notna(), "The server did not start"),
        problem_note=failures["cause"],
        detail=failures["reason"],
        detail_note=failures["remedy"],
    )
    warnings = results.warnings.assign(
        problem=lambda table: "† " + table["warning"].astype("str"),
        problem_note=lambda table: table["effect"],
        detail=lambda table: table["text"],
    )
    table = pd.concat([failures, warnings]).drop(columns=["problems", "reason", "remedy", "text", "effect"])
    headings = {"label": "Configuration", "workload": "Workload", "problem": "Problem", "detail": "Cause and remedy"}
    amounts = {"failure": len(failures), "warning": len(warnings)}
    title = " and ".join(formats.count(amount, noun) for noun, amount in amounts.items() if amount)
    caption = "† marks a warning: the run finished, but its figures need care. " if len(warnings) else ""
    return show(
        table,
        headings,
        by="title",
        caption=caption + shapes(results, table["workload"].dropna()),
        folded=f"Details of {title}" if folded or len(table) > _MOST_UNFOLDED_PROBLEMS else "",
        empty=empty,
    )
