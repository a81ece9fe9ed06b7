"""`inferbook decide`."""

import io
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from inferbook import project
from inferbook.cli import options, text
from inferbook.errors import InputError
from inferbook.texts import money, one_line

if TYPE_CHECKING:
    from inferbook.analysis.decision.options import Assessed, Decision

_LEGEND = (
    "Headroom is the multiple of your traffic up to which a server meets the SLOs. Payback is the time until its "
    "savings against the cheapest API repay its purchase price."
)

File = Annotated[Path | None, Argument(metavar="FILE", help="Your traffic, SLOs and quotes, in YAML.")]
Pdf = Annotated[Path | None, Option(metavar="FILE", help="Write the decision as a memo of two or three pages.")]
Write = Annotated[Path | None, Option(metavar="FILE", help="Write an experiment that tests it on a real server.")]
Example = Annotated[bool, Option("--example", help="Print a decision file to start from.")]


def decide(
    file: File = None,
    pdf: Pdf = None,
    write: Write = None,
    example: Example = False,
    results: options.Results = None,
    json: options.Json = False,
) -> None:
    """Recommend the cheapest purchase, rental or API that meets your SLOs. Exits 1 if none does."""
    from inferbook.spec import decision as decision_files

    if example and (file or pdf or write or json):
        raise InputError("--example only prints a file. Save it with `inferbook decide --example > decision.yml`.")
    if example:
        print(project.read_text(project.TEMPLATE / decision_files.EXAMPLE), end="")
        return
    if not file:
        raise InputError("Give a decision file. `inferbook decide --example > decision.yml` writes one to start from.")
    _check_paths(pdf, write, results)
    question = decision_files.load(file)

    from inferbook.analysis.decision.options import assess

    decision = assess(question, options.results_folder(results))
    written = []  # before anything is printed, since a reader such as `head` may end the command
    if write:
        written.append(_write_experiment(decision, write))
    if pdf:
        written += _write_memo(decision, file, pdf, options.results_folder(results))
    if json:
        options.print_json(_as_json(decision))
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):  # an ASCII locale lacks some of the user's characters
            sys.stdout.reconfigure(errors="replace")
        _show(decision)
    if decision.to_confirm and not (json or write):
        print(f"\nNext: --write confirm.yml writes an experiment that benchmarks {one_line(decision.to_confirm.name)}.")
        print("Run that with `inferbook run` on a rented server. `inferbook export compose` then deploys it.")
    for message in written:
        print(message, file=sys.stderr)
    raise Exit(0 if decision.recommended else 1)


def _check_paths(pdf: Path | None, write: Path | None, results: Path | None) -> None:
    if pdf and (pdf.suffix.lower() != ".pdf" or pdf.is_dir()):
        raise InputError(f"--pdf: {pdf} is not the name of a PDF file. Give one such as memo.pdf.")
    if write and (write.exists() or write == pdf):
        raise InputError(f"--write: {write} exists. Name a new file; nothing was changed.")
    if results and not results.is_dir():
        raise InputError(f"--results: {results} is not a folder.")


def _write_experiment(decision: "Decision", path: Path) -> str:
    """Return what to tell the user."""
    from inferbook.analysis.decision import confirmation
    from inferbook.store.files import write_file

    option = decision.to_confirm
    if not option:
        return f"{path} was not written: no server among the options can run a model."
    write_file(path, confirmation.experiment(decision.question, option).encode())
    name = shlex.quote(str(path))
    return (
        f"Wrote the experiment for {one_line(option.name)}. On such a server, `inferbook run {name}` measures it. "
        f"Then `inferbook export compose {name}` writes its Docker Compose file for production."
    )


def _write_memo(decision: "Decision", file: Path, path: Path, results: Path) -> list[str]:
    """Return what to tell the user."""
    from inferbook.book import memo, pdf
    from inferbook.store.files import write_file

    question = decision.question
    write_file(path, memo.render(file, question.title, results))
    messages = [f"Wrote the memo, {path}."]
    missing = pdf.undrawable("".join([question.title, question.currency, *question.traffic, *question.options]))
    if missing:
        messages.append(f"warning: the memo's font lacks {one_line(missing)}, which it shows as boxes.")
    return messages


def _name(option: "Assessed | None") -> str | None:
    return option.name if option else None


def _as_json(decision: "Decision") -> dict[str, Any]:
    from inferbook.analysis.decision import wording

    return {
        "title": decision.question.title,
        "currency": decision.question.currency,
        "recommended": _name(decision.recommended),
        "recommendation": wording.recommendation(decision),
        "recommended_if_slower": _name(decision.recommended_if_slower),
        "recommended_if_faster": _name(decision.recommended_if_faster),
        "nearest_miss": _name(decision.nearest_miss),
        "requests_per_month": decision.requests_per_month,
        "options": [_option_json(option, decision) for option in decision.options],
        "assumptions": wording.assumptions(decision),
    }


def _option_json(option: "Assessed", decision: "Decision") -> dict[str, Any]:
    sizing = option.sizing
    break_even = option.break_even * decision.requests_per_month if option.break_even else None
    return {
        "name": option.name,
        "kind": option.kind,
        "monthly_cost": option.monthly_cost,
        "monthly_parts": option.monthly_parts,
        "meets_slo": option.meets_slo,
        "meets_slo_if_slower": option.meets_slo_if_slower,
        "meets_slo_if_faster": option.meets_slo_if_faster,
        "reason": option.miss,
        "payback_months": option.payback_months,
        "break_even_requests_per_month": break_even,
        "headroom": sizing.headroom if sizing else None,
        "accuracy_kept": sizing.accuracy_kept if sizing else None,
        "configuration": sizing.setup.as_json() if sizing else None,
        "stable": sizing.outcome.stable if sizing else None,
        "loads": {name: load.as_json() for name, load in sizing.outcome.loads.items()} if sizing else None,
        "warnings": sizing.warnings if sizing else [],
        "evidence": "predicted",
    }


def _show(decision: "Decision") -> None:
    from inferbook.analysis.decision import wording

    print(one_line(wording.recommendation(decision)))
    changes = wording.what_would_change_it(decision)
    if changes:
        print("\nWhat would change this recommendation:")
        text.notes(one_line(sentences) for _, sentences in changes)

    print("\nThe options (predicted):")
    rows = [["OPTION", "COST PER MONTH", "MEETS SLOS", "HEADROOM", "PAYBACK", "ACCURACY VS BF16", "BEST CONFIGURATION"]]
    for option in sorted(decision.options, key=lambda option: option.monthly_cost):
        sizing = option.sizing
        cost = money(option.monthly_cost, decision.question.currency)
        row = [option.name, cost, wording.slo_verdict(option), wording.multiple(sizing.headroom) if sizing else "-"]
        row.append(wording.payback(option, decision))
        row += [sizing.accuracy_cell, sizing.setup.label] if sizing else ["-", "-"]
        rows.append(row)
    text.table(rows)
    text.notes(one_line(f"{option.name}: {option.miss}.") for option in decision.options if option.miss)
    if any(option.sizing for option in decision.options):
        text.notes([_LEGEND])
    if any(option.sizing and option.sizing.accuracy_is_unclear for option in decision.options):
        loss = f"{100 * decision.question.accuracy_tolerance:g}-point loss"
        text.notes([f"An accuracy is unclear if there are too few test items to rule out a {loss} against BF16."])
    _show_latencies(decision)

    print("\nAssumptions and warnings:")
    shown = decision.to_confirm
    warnings = [f"{shown.name}: {warning}" for warning in shown.sizing.warnings] if shown and shown.sizing else []
    made_up = ["The prices are made-up examples, not quotes."] if decision.question.example else []
    text.notes(map(one_line, [*made_up, *wording.assumptions(decision), *warnings]))


def _show_latencies(decision: "Decision") -> None:
    rows = []
    for option in decision.options:
        for name, load in option.steady_loads.items():
            attained = f"{load.attainment:.1%} (needs {100 * load.slo.attainment:g}%)" if load.slo else "no SLO"
            rows.append([option.name, name, text.percentiles(load.ttft_ms), text.percentiles(load.tpot_ms), attained])
    if rows:
        print("\nLatencies with all loads running together (predicted):")
        text.table([["OPTION", "LOAD", "TTFT p50/p95/p99 (ms)", "TPOT p50/p95/p99 (ms)", "SLO ATTAINMENT"], *rows])
