"""Read a log for the line that decides a failure, and tell the environment's faults from the configuration's."""

import re

from inferbook.errors import EnvironmentFault, FaultKind
from inferbook.store.causes import IN_THE_LOG, find

_ENVIRONMENT: list[tuple[FaultKind, str, str]] = [
    ("disk", r"No space left on device|Disk quota exceeded", "Free some disk space."),
    (
        "token",
        r"GatedRepoError|Cannot access gated repo|401 Client Error|Invalid user token",
        "Accept the checkpoint's licence on Hugging Face and set HF_TOKEN.",
    ),
    (
        "compiler",
        r"Could not find nvcc|nvcc: (command )?not found|nvcc fatal|Python\.h: No such file|Failed to find C compiler"
        r"|No such file or directory: '[^']*(nvcc|ninja|gcc|g\+\+|c\+\+)'|unsupported GNU version"
        r"|cannot find -l(cuda|cublas|nvrtc)",
        "Kernels compile at the first start: install nvcc, g++ and Python's headers, or use environment.yml.",
    ),
    (
        "driver",
        r"NVIDIA driver on your system is too old|CUDA driver version is insufficient|Found no NVIDIA driver"
        r"|unsupported display driver / cuda driver combination|PTX was compiled with an unsupported toolchain",
        "Install an NVIDIA driver that is new enough for this vLLM, or choose an older one with --engine.",
    ),
    (
        "busy",
        r"Free memory on device .* is less than desired|Address already in use",
        "Stop whatever else is using the GPU or the port.",
    ),
    (
        "network",
        r"Temporary failure in name resolution|Name or service not known|Network is unreachable|dns error"
        r"|couldn't connect to 'https|LocalEntryNotFoundError|HTTPSConnectionPool.*Max retries exceeded",
        "Check this machine's connection.",
    ),
]
_PREFIX = re.compile(r"^(\([^)]*pid=\d+\) *)?((DEBUG|INFO|WARNING|ERROR) [\d-]+ [\d:]+ \[[^]]*\] ?)?")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_EXCEPTION = re.compile(r"^(\[rank\d+\]: )?[\w.]*(Error|Exception)\b(:|$)|^vllm[\w ]*: error: ")
_WRAPPER = re.compile(r"Engine core initialization failed|WorkerProc initialization failed|EngineDeadError")


def _messages(log: str) -> list[str]:
    """The log's lines without their prefixes. Notices and warnings go: healthy starts print alarming ones."""
    lines = _COLOUR.sub("", log).splitlines()
    return [_PREFIX.sub("", line) for line in lines if not re.search(r"\b(DEBUG|INFO|WARNING) \d\d-\d\d ", line)]


def recognise(log: str) -> EnvironmentFault | None:
    """The fault of the environment that a failed process's log shows, if it shows one."""
    messages = _messages(log)
    for kind, pattern, remedy in _ENVIRONMENT:
        # A start without a network logs its retries as errors and carries on, so there only an exception counts.
        lines = filter(_EXCEPTION.search, messages) if kind == "network" else messages
        if line := next((m for m in lines if re.search(pattern, m)), None):
            return EnvironmentFault(kind, f"{line.strip()[:300].rstrip('.')}. {remedy}")
    return None


def deciding_line(log: str) -> str:
    """The first line that names a known cause; else the last exception, wrappers aside; else the last line."""
    messages = [m for m in _messages(log) if m.strip()]
    # A traceback also quotes the source line that raises, indented.
    if known := next((m for m in messages if not m.startswith(" ") and find(m, IN_THE_LOG)), None):
        return known.strip()[:500]
    raised = [i for i, m in enumerate(messages) if _EXCEPTION.search(m)]
    # An engine that was killed from outside leaves only the wrapper.
    causes = [i for i in raised if not _WRAPPER.search(messages[i])] or raised
    if not causes:
        lines = [line for line in _COLOUR.sub("", log).splitlines() if line.strip() and ' HTTP/1.1"' not in line]
        return f"its log ends with: {_PREFIX.sub('', lines[-1]).strip()[:500]}" if lines else "its log is empty"
    # A validation error only counts its problems; the first of them follows on the next lines.
    length = 3 if "validation error" in messages[causes[-1]] else 1
    shown = [m.strip() for m in messages[causes[-1] : causes[-1] + length] if "For further information" not in m]
    return " ".join(shown).split(" [type=")[0][:500]
