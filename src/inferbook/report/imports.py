"""Other people's runs. Their loads differ from ours and from each other's, so they enter no ranking."""

from inferbook.analysis import imports
from inferbook.analysis.study import Study
from inferbook.report import markup as m
from inferbook.report.markup import Html
from inferbook.store.imported import Imported


def _line(run: Imported) -> list[object]:
    f, judged = run.facts, imports.judge(run)
    setup = {"card": f.gpu, "layout": f.layout or (f.gpus and m.count(f.gpus, "GPU")), "weights": f.weights}
    setup |= {"engine": f.engine, "flags": f.flags}
    unknown = [name for name, value in setup.items() if not value]
    mean = (
        f"{run.input_tokens / run.succeeded:,.0f} in, {run.output_tokens / run.succeeded:,.0f} out"
        if run.succeeded
        else ""
    )
    pace = f"{f.request_rate:g} a second" if f.request_rate else f.concurrency and f"{f.concurrency:,} at once"
    unchecked = m.small(f"not checked: {', '.join(judged.unchecked)}") if judged.unchecked else ""
    return [
        m.html(
            "{}{}",
            m.breakable(", ".join(str(value) for value in setup.values() if value)),
            m.small(f"not stated: {', '.join(unknown)}") if unknown else "",
        ),
        m.html("{}{}", pace or "pace not stated", m.small(mean)),
        m.number(judged.output_tok_s) if judged.output_tok_s else "–",
        m.html("{}{}", m.html('<span class="lost">{}</span>', judged.reason) if judged.reason else "ok", unchecked),
        m.html("{}{}", m.badge("published"), m.small(m.breakable(f"{f.source or 'source not stated'}: {run.file}"))),
    ]


def table(study: Study) -> Html:
    if not study.imported:
        return Html()
    lines = m.by_model((run.facts.model or "Model not stated", _line(run)) for run in study.imported)
    head = ["Deployment", "Load", m.html("Output{}", m.small("tok/s")), "Verdict", "Evidence"]
    text = "Other people’s runs were imported too. Their loads differ, so they enter no ranking. Lengths are means."
    return m.join([m.paragraph(text), m.folded(m.count(len(study.imported), "run"), m.table(head, lines, [2]))])
