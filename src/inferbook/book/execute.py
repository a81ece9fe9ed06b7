"""Execute notebooks through papermill, and make sure that they really ran."""

import ast
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from inferbook.errors import InferbookError, InputError, SweepStopped, suggest
from inferbook.runtime import processes

# Errors in a kernel that are a message for the user, not a fault of the notebook.
_OURS: dict[str, type[InferbookError]] = {
    "InputError": InputError,
    **dict.fromkeys(("SweepStopped", "Taken", "EnvironmentFault", "OSError"), SweepStopped),
}
# With Python's default, collecting garbage takes over a tenth of the time of a build.
FEWER_COLLECTIONS = "import gc; gc.set_threshold(50_000)"
# `%reset` runs the garbage collector twice. Freezing what survives, such as modules, lets later collections skip it.
_RESET = "%reset -f\n__import__('gc').freeze()"
_READ_ONCE = "import inferbook.sweep.entry; inferbook.sweep.entry.read_once()"


def without_outputs(notebook: Path) -> NotebookNode:
    """Return a notebook as it is before it runs."""
    written: NotebookNode = nbformat.read(notebook, 4)
    for cell in written.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    return written


def defaults(notebook: Path) -> dict[str, Any]:
    """Return the notebook's parameters with their default values. Without a cell tagged so, it has none."""
    try:
        cells = nbformat.read(notebook, 4).cells
        source = next((cell.source for cell in cells if "parameters" in cell.metadata.get("tags", ())), "")
        lines = [node for node in ast.parse(source).body if isinstance(node, ast.Assign)]
        return {ast.unparse(line.targets[0]): ast.literal_eval(line.value) for line in lines}
    except (SyntaxError, ValueError, nbformat.ValidationError):
        remedy = "Start from a copy of a shipped notebook."
        raise InputError(
            f"{notebook} is not a notebook, or its 'parameters' cell holds more than plain values. {remedy}"
        ) from None


class Kernel(AsyncKernelManager):
    """Always this Python, whichever kernels the user has registered, and no TCP port."""

    def __init__(self, sockets: Path) -> None:
        specs = KernelSpecManager(kernel_dirs=[])
        super().__init__(kernel_name="python3", kernel_spec_manager=specs, transport="ipc", ip=f"{sockets}/kernel")
        self._clients = ExitStack()

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        """Start the kernel without a terminal."""
        arguments = [f"--IPKernelApp.exec_lines={line}" for line in (FEWER_COLLECTIONS, _READ_ONCE)]
        options["extra_arguments"] = [*options.get("extra_arguments", []), *arguments]
        # Cells' output arrives as messages. What the kernel itself prints on Ctrl-C only alarms.
        await super().start_kernel(**options, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def client(self, **options: Any) -> Any:
        """Return a new client, whose channels are closed when its notebook ends."""
        client = super().client(**options)
        self._clients.callback(client.stop_channels)
        return client

    def execute(self, notebook: Path, parameters: Mapping[str, object], root: Path) -> NotebookNode:
        """Return the executed notebook. Its stderr is passed on as it comes, and its names do not outlast it."""
        known = defaults(notebook)
        for name in parameters:
            if name not in known:  # papermill would only warn
                raise InputError(f"{notebook} has no parameter '{name}'. {suggest(name, known)}")
        source = without_outputs(notebook)
        source.cells.append(nbformat.v4.new_code_cell(_RESET))
        options = {"kernel_name": "python3", "km": self, "cwd": root, "progress_bar": False, "stderr_file": sys.stderr}
        try:
            with self._clients:
                executed: NotebookNode = papermill.execute_notebook(source, None, dict(parameters), **options)
        except papermill.PapermillExecutionError as error:
            if error.ename == "KeyboardInterrupt":
                raise _cut_short(notebook) from None
            if error.ename in _OURS:
                raise _OURS[error.ename](error.evalue) from None
            raise InferbookError(f"{notebook} failed:\n" + "\n".join(error.traceback)) from None
        except DeadKernelError:
            raise _cut_short(notebook) from None
        # papermill marks every cell as completed after an interruption.
        if any(cell.cell_type == "code" and cell.source and cell.execution_count is None for cell in executed.cells):
            raise _cut_short(notebook)
        executed.cells.pop()
        return executed


@contextmanager
def kernel() -> Iterator[Kernel]:
    """Yield a kernel for several notebooks in turn: most take less time than a new kernel's imports."""
    logging.getLogger("papermill").setLevel(logging.ERROR)
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)  # on Ctrl-C it may print the kernel's death as a traceback
    short = len(os.fsencode(tempfile.gettempdir())) < 60  # a socket's whole path has about a hundred bytes
    with processes.scratch(None if short else Path("/tmp")) as sockets:
        manager = Kernel(sockets)
        try:
            yield manager
        finally:
            if manager.has_kernel:
                run_sync(manager.shutdown_kernel)()


def execute(notebook: Path, parameters: Mapping[str, object], root: Path) -> NotebookNode:
    """Return a notebook executed in a kernel of its own, with `root` as the working directory."""
    with kernel() as own:
        return own.execute(notebook, parameters, root)


def _cut_short(notebook: Path) -> InferbookError:
    return InferbookError(f"{notebook.name} was interrupted. Finished runs are stored; the same command goes on.")
