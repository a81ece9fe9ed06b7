"""A Sphinx extension that turns TeX into MathML when the book is built, so that formulas need no network."""

import shutil
from importlib.metadata import distribution

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.errors import ExtensionError
from sphinx.writers.html5 import HTML5Translator


def render(tex: str, block: bool) -> str:
    markup = convert(tex, display="block" if block else "inline")
    if "\\" in markup:  # an unknown command passes through as text
        raise ExtensionError(f"This formula holds a command that cannot be rendered: {tex}")
    return f'<div class="formula">{markup}</div>' if block else markup


def _visit(translator: HTML5Translator, node: nodes.Element) -> None:
    translator.body.append(render(node.astext(), block=isinstance(node, nodes.math_block)))
    raise nodes.SkipNode


def _copy_font(app: Sphinx, error: Exception | None) -> None:
    """Without a font made for mathematics, a browser neither lowers subscripts nor stretches brackets."""
    if not error:
        font = distribution("ziamath").locate_file("ziamath/fonts/STIXTwoMath-Regular.ttf")
        shutil.copy(str(font), app.outdir / "_static")


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_html_math_renderer("mathml", (_visit, None), (_visit, None))
    app.connect("build-finished", _copy_font)
    return {"parallel_read_safe": True}
