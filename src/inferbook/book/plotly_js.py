"""Give a book that has the explorer its charting library, from Plotly's Python package, which is never imported."""

from collections.abc import Iterable
from importlib.metadata import distribution
from pathlib import Path

from nbformat import NotebookNode

from inferbook.book.source_links import html_outputs
from inferbook.store.files import write_file

_SCRIPT = "_static/plotly.min.js"


def copy(executed: Iterable[NotebookNode], site: Path) -> None:
    """Copy the script into the site's folder if an output of these notebooks loads it."""
    if any(f'{_SCRIPT}"' in output["text/html"] for notebook in executed for output in html_outputs(notebook)):
        bundle = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))
        write_file(site / _SCRIPT, bundle.read_bytes())
