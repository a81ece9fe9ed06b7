"""Execute one notebook through papermill, and make sure that it really ran."""

import ast
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from inferbook import processes
from inferbook.errors import InferbookError, InputError, SweepStopped, suggest

# Errors in a kernel that are a message for the user, not a fault of the notebook.
_OURS: dict[str, type[InferbookError]] = {
    "InputError": InputError,
    **dict.fromkeys(("SweepStopped", "Taken", "EnvironmentFault", "OSError"), SweepStopped),
}


def defaults(notebook: Path) -> dict[str, Any]:
    """The notebook's parameters with their default values."""
    try:
        cells = nbformat.read(notebook, 4).cells
        source = next(cell.source for cell in cells if "parameters" in cell.metadata.get("tags", ()))
        lines = [node for node in ast.parse(source).body if isinstance(node, ast.Assign)]
        return {ast.unparse(line.targets[0]): ast.literal_eval(line.value) for line in lines}
    except (StopIteration, SyntaxError, ValueError, nbformat.ValidationError):
        remedy = "Start from a copy of a shipped notebook."
        raise InputError(
            f"{notebook} is no notebook with plain values in a cell tagged 'parameters'. {remedy}"
        ) from None


def execute(notebook: Path, parameters: Mapping[str, object], root: Path) -> NotebookNode:
    """The executed notebook. What it prints on stderr is passed on as it comes."""
    known = defaults(notebook)
    for name in parameters.keys() - known.keys():  # papermill would only warn
        raise InputError(f"{notebook} has no parameter '{name}'. {suggest(name, known)}")
    logging.getLogger("papermill").setLevel(logging.ERROR)
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)  # on Ctrl-C it may print the kernel's death as a traceback
    short = len(os.fsencode(tempfile.gettempdir())) < 60  # a socket's whole path has about a hundred bytes
    with processes.scratch(None if short else Path("/tmp")) as sockets:

        class Manager(AsyncKernelManager):
            """Always this Python, whichever kernels the user has registered, and no TCP port."""

            def __init__(self, **settings: Any) -> None:
                specs = KernelSpecManager(kernel_dirs=[])
                super().__init__(**settings, kernel_spec_manager=specs, transport="ipc", ip=f"{sockets}/kernel")

            async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
                # Cells' output arrives as messages. What the kernel itself prints on Ctrl-C only alarms.
                await super().start_kernel(**options, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

        try:
            executed: NotebookNode = papermill.execute_notebook(
                notebook,
                None,
                dict(parameters),
                kernel_name="python3",
                kernel_manager_class=Manager,
                cwd=root,
                progress_bar=False,
                stderr_file=sys.stderr,
            )
        except papermill.PapermillExecutionError as error:
            if error.ename in _OURS:
                raise _OURS[error.ename](error.evalue) from None
            raise InferbookError(f"{notebook} failed:\n" + "\n".join(error.traceback)) from None
        except DeadKernelError:
            raise _cut_short(notebook) from None
    # papermill marks every cell as completed after an interruption.
    if any(cell.cell_type == "code" and cell.source and cell.execution_count is None for cell in executed.cells):
        raise _cut_short(notebook)
    return executed


def _cut_short(notebook: Path) -> InferbookError:
    return InferbookError(f"{notebook.name} was interrupted. Finished runs are stored; the same command goes on.")
