"""`inferbook compare`."""

from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from inferbook import project
from inferbook.cli import options, text
from inferbook.spec.spelling import readable
from inferbook.texts import counted, one_line

if TYPE_CHECKING:
    from inferbook.analysis.answers import AccuracyChange
    from inferbook.analysis.comparison import AttainmentChange, Change, Pair

_SIDE = (
    "The baseline: a folder of results, terms that select runs (nvfp4,tp2 or engine=0.25.1), or both, joined by commas."
)
_TOLERANCE = "The largest loss that passes: of throughput in percent, and of SLO attainment in percentage points."
_INTERVALS = {
    "restarts": "Parentheses give 95% confidence intervals, across server restarts.",
    "repeats": (
        "Parentheses give 95% confidence intervals, across repeats on one server start. "
        "To cover restarts too, set `restart: true` in the experiment."
    ),
}
_HEADINGS = ("  WORKLOAD", "THROUGHPUT", "THROUGHPUT RATIO", "TTFT RATIO", "SLO ATTAINMENT", "VERDICT")
_ANSWER_HEADINGS = (
    "  WORKLOAD",
    "ACCURACY",
    "CHANGE (POINTS)",
    "FLIPPED ITEMS",
    "OUTPUT LENGTH RATIO",
    "TOP-1 AGREEMENT",
    "VERDICT",
)


def compare(
    base: Annotated[str, typer.Argument(help=_SIDE)],
    new: Annotated[str, typer.Argument(help="The runs to compare with the baseline, selected in the same way.")],
    tolerance: Annotated[str, typer.Option(metavar="PERCENT", help=_TOLERANCE)] = "5%",
    accuracy_tolerance: options.AccuracyTolerance = "1%",
    only: options.Only = None,
    results: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the runs are. [default: the local and shipped runs]")
    ] = None,
    json: options.Json = False,
) -> None:
    """Compare the runs of two machines, engines or configurations.

    Exits 0 if NEW is no worse in throughput, SLO attainment and accuracy, 1 if it is worse, and 3 if that is unclear.
    """
    from inferbook.analysis import comparison, sides

    slowdown = options.tolerance("--tolerance", tolerance, "5%")
    loss = options.tolerance("--accuracy-tolerance", accuracy_tolerance, "1%")
    root = project.find() or Path.cwd()
    default = [options.results_folder(results)] if results else [root / project.SHIPPED, root / project.LOCAL]
    base_runs = sides.choose(base, default, only or [])
    new_runs = sides.choose(new, default, only or [])
    pairs = comparison.compare(base_runs, new_runs, slowdown, loss)
    if json:
        options.print_json([asdict(pair) for pair in pairs])
    else:
        _show(pairs)
    raise typer.Exit(comparison.exit_code(pairs))


def _show(pairs: "list[Pair]") -> None:
    print(f"{_finding(pairs)}\n")
    partners = {(pair.experiment, pair.base): pair.new for pair in pairs if pair.new}

    def heading(pair: "Pair") -> tuple[str, str, str]:
        return pair.experiment, pair.base, pair.new or partners.get((pair.experiment, pair.base), "")

    for _, group in groupby(sorted(pairs, key=heading), heading):
        _show_configuration(list(group))
        print()
    print("Arrows lead from the baseline to the new runs, and each ratio is new over baseline.")
    if any(note.startswith(("base: ", "new: ")) for pair in pairs for note in pair.notes):
        print("A note after 'base:' or 'new:' is a warning or a failure of that side's runs.")
    covered = {pair.interval_covers for pair in pairs if pair.interval_covers}
    if covered:
        print(_INTERVALS["repeats" if "repeats" in covered else "restarts"])
    if any("accuracy" in pair.figures for pair in pairs):
        print("Accuracy is paired by item, and its parentheses give 95% confidence intervals across the items.")
        print("A flipped item is one that only one side answers correctly.")


def _finding(pairs: "list[Pair]") -> str:
    """Return the sentence that the exit code stands for."""
    from inferbook.analysis.comparison import REGRESSIONS

    worse = sum(pair.verdict in REGRESSIONS for pair in pairs)
    unclear = sum(pair.verdict == "unclear" for pair in pairs)
    total = counted(len(pairs), "comparison")
    if worse:
        return f"The new runs are worse than the baseline in {worse} of {total} (measured)."
    if unclear:
        return f"The result is unclear: the runs neither show nor rule out a regression in {unclear} of {total}."
    return f"The new runs are no worse than the baseline in {len(pairs)} of {total} (measured)."


def _show_configuration(pairs: "list[Pair]") -> None:
    """Print one configuration of the base: what differs on the new side, and a row for each workload."""
    title = f"{pairs[0].experiment}: {readable(pairs[0].base)}"
    new_names = [pair.new for pair in pairs if pair.new]
    if new_names and new_names[0] != pairs[0].base:
        title += f" -> {readable(new_names[0])}"
    print(one_line(title))

    differences: dict[str, tuple[str | None, str | None]] = {}
    for pair in pairs:
        differences.update(pair.differences)
    for setting, (before, after) in differences.items():
        change = f"{before or 'unset'} -> {after or 'unset'}"
        print(one_line(f"  {setting}: {readable(change) if setting in ('servers', 'kind') else change}"))
    if new_names and not differences:
        print("  No recorded setting differs.")
    timed = [pair for pair in pairs if "accuracy" not in pair.figures]
    if timed:
        rows = [_HEADINGS, *map(_row, timed)]
        has_slo = any("slo_attainment" in pair.figures for pair in timed)
        text.table(rows if has_slo else [(*row[:-2], row[-1]) for row in rows])
    graded = [_answers_row(pair) for pair in pairs if "accuracy" in pair.figures]
    if graded:
        text.table([_ANSWER_HEADINGS, *graded])


def _row(pair: "Pair") -> tuple[str, ...]:
    goodput, tok_s = pair.figures.get("goodput"), pair.figures.get("tok_s")
    throughput = "-"
    if goodput:
        throughput = f"{goodput.base:.3g} -> {goodput.new:.3g} requests/s"
    elif tok_s:
        throughput = f"{tok_s.base:,.1f} -> {tok_s.new:,.1f} tok/s"
    ratios = _ratio(pair, "goodput" if goodput else "tok_s"), _ratio(pair, "ttft_ms")
    attained = cast("AttainmentChange | None", pair.figures.get("slo_attainment"))
    attainment = f"{attained.base:.1%} -> {attained.new:.1%}" if attained else "-"
    return f"  {readable(pair.workload)}", throughput, *ratios, attainment, _verdict(pair)


def _answers_row(pair: "Pair") -> tuple[str, ...]:
    change = cast("AccuracyChange", pair.figures["accuracy"])
    accuracy = f"{change.base:.1%} -> {change.new:.1%}"
    points = f"{100 * change.difference:+.1f} ({100 * change.low:+.1f} to {100 * change.high:+.1f})"
    flips = f"{change.flips:,} of {change.items:,}"
    if change.noise_flips is not None:
        flips += f" ({change.noise_flips:,} between the baseline's own repeats)"
    agreement = "-" if change.top1_agreement is None else f"{change.top1_agreement:.1%}"
    return (
        f"  {readable(pair.workload)}",
        accuracy,
        points,
        flips,
        _ratio(pair, "output_tokens"),
        agreement,
        _verdict(pair),
    )


def _verdict(pair: "Pair") -> str:
    return "; ".join([pair.verdict, *map(readable, pair.notes)])


def _ratio(pair: "Pair", figure: str) -> str:
    if figure not in pair.figures:
        return "-"
    change = cast("Change", pair.figures[figure])
    if not change.low:
        return f"{change.ratio:.2f}"
    return f"{change.ratio:.2f} ({change.low:.2f} to {change.high:.2f})"
