"""An executed notebook as a short PDF: its prose, sentences, tables and charts, without its code."""

import base64
import io
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

import matplotlib
from bs4 import BeautifulSoup, Tag
from markdown_it import MarkdownIt
from nbformat import NotebookNode
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.units import mm
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.platypus import Flowable, Image, KeepTogether, Paragraph, SimpleDocTemplate, Spacer, Table

from inferbook.book.pages import WEB_ONLY

_MARGIN = 20 * mm
_WIDTH = A4[0] - 2 * _MARGIN - 12  # the page's frame has 6 points of padding
_CELL_PADDING = 4
_MOST_ROWS_KEPT = 8  # on one page
_FONTS = {"Text": "DejaVuSans", "Bold": "DejaVuSans-Bold", "Code": "DejaVuSansMono"}  # matplotlib ships them
_BLUE, _GREY, _TINT = "#0b4f7c", "#555555", "#eaf3f9"

_BODY = ParagraphStyle("body", fontName="Text", fontSize=9, leading=13, spaceAfter=5)
_TITLE = ParagraphStyle("title", _BODY, fontName="Bold", fontSize=17, leading=22, spaceAfter=12, textColor=_BLUE)
_HEADING = ParagraphStyle("heading", _TITLE, fontSize=11, leading=14, spaceBefore=11, spaceAfter=5, keepWithNext=True)
_LEGEND = ParagraphStyle("legend", _BODY, fontSize=7.5, leading=10, spaceBefore=3, spaceAfter=7, textColor=_GREY)
_CELL = ParagraphStyle("cell", _BODY, fontSize=7.5, leading=10, spaceAfter=0)
_NUMBER = ParagraphStyle("number", _CELL, alignment=2)
_INLINE = {
    "strong": '<font name="Bold">{}</font>',
    "code": '<font name="Code">{}</font>',
    "small": f' <font size="7" color="{_GREY}">{{}}</font>',
}
_MARK = f'<font size="6.5" color="{_GREY}">[{{}}]</font>'


def _register_fonts() -> None:
    folder = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
    for name, file in _FONTS.items():
        pdfmetrics.registerFont(TTFont(name, str(folder / f"{file}.ttf")))


def undrawable(text: str) -> str:
    """Return the characters of a text that the PDF's font lacks, each once."""
    _register_fonts()
    drawable = pdfmetrics.getFont("Text").face.charToGlyph
    return "".join(dict.fromkeys(char for char in text if ord(char) not in drawable and not char.isspace()))


def _markup(node: Any) -> str:
    """Return an element's text, escaped, with no markup but ReportLab's for our own few styles."""
    if not isinstance(node, Tag):
        return escape(node.get_text(), quote=False)
    inner = "".join(_markup(child) for child in node.children)
    if "evidence" in node.get_attribute_list("class"):
        return _MARK.format(inner)
    return _INLINE.get(node.name, "{}").format(inner)


def _column_widths(rows: list[list[Tag]]) -> list[float]:
    """Give each column room for its longest word, and share out the rest by how much more its cells would take."""
    least, wanted = [], []
    for heading, *cells in zip(*rows, strict=True):
        words = [word for cell in [heading, *cells] for word in cell.get_text(" ").split()]
        word = min(_WIDTH / 5, max((_text_width(word) for word in words), default=0))
        least.append(word)
        wanted.append(max([word * 1.2, *(_text_width(cell.get_text()) for cell in cells)]) - word)
    spare = _WIDTH - sum(least)
    if spare <= 0:
        return [width * _WIDTH / sum(least) for width in least]
    return [width + spare * more / sum(wanted) for width, more in zip(least, wanted, strict=True)]


def _text_width(text: str) -> float:
    return float(pdfmetrics.stringWidth(text, "Bold", _CELL.fontSize)) + 2 * _CELL_PADDING + 1


def _cell(cell: Tag) -> Paragraph:
    lines = [("<br/>" if child.name == "small" else "") + _markup(child) for child in cell.children]  # type: ignore[attr-defined]
    text = _INLINE["strong"].format("".join(lines)) if cell.name == "th" else "".join(lines)
    return Paragraph(text, _NUMBER if "n" in cell.get_attribute_list("class") else _CELL)


def _table(element: Tag) -> Table:
    rows = [list(row.find_all(["th", "td"])) for row in element.find_all("tr")]
    full = [row for row in rows if len(row) == len(rows[0])]
    style: list[tuple[Any, ...]] = [
        ("VALIGN", (0, 0), (-1, -1), "TOP"),
        ("LEFTPADDING", (0, 0), (-1, -1), _CELL_PADDING),
        ("RIGHTPADDING", (0, 0), (-1, -1), _CELL_PADDING),
        ("LINEBELOW", (0, 1), (-1, -1), 0.3, "#cccccc"),
        ("LINEBELOW", (0, 0), (-1, 0), 0.8, _BLUE),
    ]
    style += [("SPAN", (0, index), (-1, index)) for index, row in enumerate(rows) if len(row) < len(rows[0])]
    table = Table([[_cell(cell) for cell in row] for row in rows], _column_widths(full), style=style, repeatRows=1)
    table.keepWithNext = len(rows) <= _MOST_ROWS_KEPT  # with its legend
    return table


def _box(element: Tag) -> Flowable:
    rows = [[flowable] for flowable in _flowables(element)]
    style = [("BACKGROUND", (0, 0), (-1, -1), _TINT), ("LINEBEFORE", (0, 0), (0, -1), 2.5, _BLUE)]
    return KeepTogether([Table(rows, [_WIDTH], style=style, spaceBefore=8, spaceAfter=8)])


def _flowables(parent: Tag) -> Iterator[Flowable]:
    for element in parent.find_all(True, recursive=False):
        classes = element.get_attribute_list("class")
        if element.name in ("h1", "details"):  # the PDF has a title of its own, and what is folded is detail
            continue
        if element.name in ("h2", "h3"):
            yield Paragraph(_markup(element), _HEADING)
        elif element.name == "table":
            yield _table(element)
        elif "admonition" in classes:
            yield _box(element)
        elif "admonition-title" in classes:
            yield Paragraph(_markup(element), _HEADING)
        elif "legend" in classes:
            yield Paragraph(_markup(element), _LEGEND)
        elif element.name in ("p", "li"):
            yield Paragraph(_markup(element), _BODY, bulletText="•" if element.name == "li" else None)
        else:
            yield from _flowables(element)


def _picture(encoded: str) -> Image:
    picture = Image(io.BytesIO(base64.b64decode(encoded)))
    picture.drawWidth = 0.88 * _WIDTH
    picture.drawHeight = picture.drawWidth * picture.imageHeight / picture.imageWidth
    picture.keepWithNext = True  # its caption
    return picture


def _content(cell: NotebookNode) -> Iterator[Flowable]:
    if cell.cell_type == "markdown":
        for prose in _flowables(BeautifulSoup(MarkdownIt().render(cell.source), "html.parser")):
            prose.keepWithNext = True  # it introduces what follows
            yield prose
    for output in cell.get("outputs", []):
        data = output.get("data", {})
        if "image/png" in data:
            yield Spacer(0, 4)
            yield _picture(data["image/png"])
        elif "text/html" in data:
            yield from _flowables(BeautifulSoup(data["text/html"], "html.parser"))


def render(notebook: NotebookNode, title: str, footer: str) -> bytes:
    """Return the PDF of an executed notebook, under `title` and with `footer` beside each page's number."""
    _register_fonts()
    story: list[Flowable] = [Paragraph(escape(title, quote=False), _TITLE)]
    for cell in notebook.cells:
        if WEB_ONLY not in cell.metadata.get("tags", ()):
            story += _content(cell)

    def draw_footer(canvas: Any, _document: object) -> None:
        canvas.setFont("Text", 7)
        canvas.setFillColor(_GREY)
        canvas.drawString(_MARGIN + 6, 11 * mm, footer)
        canvas.drawRightString(A4[0] - _MARGIN - 6, 11 * mm, f"Page {canvas.getPageNumber()}")

    file = io.BytesIO()
    margins = {"leftMargin": _MARGIN, "rightMargin": _MARGIN, "topMargin": 16 * mm, "bottomMargin": 16 * mm}
    document = SimpleDocTemplate(file, pagesize=A4, title=title, author="", creator="inferbook", **margins)
    document.build(story, onFirstPage=draw_footer, onLaterPages=draw_footer)
    return file.getvalue()
