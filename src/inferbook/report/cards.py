"""The first page's findings, and its cards, each of which recommends one deployment."""

from collections.abc import Mapping, Sequence

from inferbook.report.passages import Part, passage
from inferbook.report.rendering import Html, render


def findings(opening: Part, linked: Sequence[tuple[Html, str, str]]) -> Html:
    """Return an opening and a list. Each item is a paragraph from `say`, and the text and address of a link."""
    return render("findings", opening=passage(opening), linked=linked)


def card(
    title: str,
    load: str,
    facts: Part,
    serve: str = "",
    commands: Mapping[str, str] | None = None,
    calculator: str = "",
) -> Html:
    """Return a card with the `facts` about one `load`, which are as the parts of `passage`.

    `serve` is the command that starts the server, `commands` are those that reproduce the figures under their
    descriptions, and `calculator` is an address from `calculator_link`.
    """
    parts = {"serve": serve, "commands": commands, "calculator": calculator}
    return render("card", title=title, load=load, facts=passage(facts), **parts)


def side_by_side(*cards: Html) -> Html:
    """Return cards in rows, which become a column on a phone."""
    return Html('<div class="answers">\n{}\n</div>').format(passage(*cards))
