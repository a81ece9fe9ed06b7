"""Read a log for the line that decides a failure, and tell the environment's faults from the configuration's."""

import re
from dataclasses import dataclass

from inferbook.errors import EnvironmentFault, FaultKind
from inferbook.store.causes import IN_THE_LOG, find
from inferbook.store.scrub import safe

INSTALL_COMPILER = (
    "vLLM compiles kernels at its first start. Install a whole CUDA toolkit, g++ and Python's headers, "
    "and set CUDA_HOME to the toolkit; or use environment.yml."
)
NEWER_COMPILER = (
    "This nvcc is too old for the GPU; the RTX PRO 6000 needs CUDA 12.8 or later. "
    "Set CUDA_HOME to a newer toolkit, or use environment.yml."
)
_WHO_KILLED = "If nobody ended it, the host probably ran out of memory: `dmesg` or Slurm's log will say so."


@dataclass(frozen=True)
class _Symptom:
    """A pattern in a log that shows a fault of the environment."""

    kind: FaultKind
    pattern: str
    remedy: str
    only_raised: bool = False  # a healthy start may log it as an error and carry on, so only an exception counts


# A cause stands before its consequences: a full disk also fails a build.
_SYMPTOMS = (
    _Symptom("disk", r"No space left on device|Disk quota exceeded", "Free some disk space."),
    _Symptom(
        "disk",
        r"^(PermissionError|OSError): \[Errno (5|13|30|116)\]",
        "Make the folder readable and writable for this user, and check its file system.",
        only_raised=True,
    ),
    _Symptom(
        "memory",
        r"Insufficient space in /dev/shm|(creating|attaching to) shared memory segment"
        r"|unable to allocate shared memory",
        "Enlarge /dev/shm; for a container, pass --shm-size=16g or --ipc=host.",
    ),
    _Symptom(
        "memory",
        r"Killed signal terminated program|died due to signal 9|virtual memory exhausted|FAILED: \[code=137\]"
        r"|cc1plus: out of memory",
        "A compiler ran out of host memory. Free some, or export a lower MAX_JOBS.",
    ),
    _Symptom(
        "memory",
        r"^MemoryError|Cannot allocate memory|DefaultCPUAllocator: (can't allocate|not enough) memory",
        "The host is out of memory. Free some, or raise the limit of the container or job.",
        only_raised=True,
    ),
    _Symptom(
        "limit",
        r"Too many open files|can't start new thread",
        "Raise this user's limits on open files and processes (`ulimit -n`, `ulimit -u`).",
        only_raised=True,
    ),
    _Symptom(
        "token",
        r"GatedRepoError|Cannot access gated repo|401 Client Error|Invalid user token",
        "Accept the checkpoint's licence on Hugging Face and set HF_TOKEN.",
    ),
    _Symptom(
        "compiler",
        r"Unsupported gpu architecture|is not defined for option 'gpu-(name|architecture)'|SM ?[\d.x+]+ requires CUDA"
        r"|No supported CUDA architectures found|FlashInfer requires GPUs with sm75",
        NEWER_COMPILER,
    ),
    _Symptom(
        "compiler",
        r"Could not find nvcc|(nvcc|ninja|gcc|[cg]\+\+): (command )?not found|nvcc fatal|Failed to find C compiler"
        r"|\.(h|hpp|cuh): No such file|cannot open source file|unsupported GNU version|cannot find -l\w+"
        r"|No such file or directory: '[^']*(nvcc|ninja|gcc|g\+\+|c\+\+)'|InvalidCxxCompiler"
        r"|CUDA compiler and CUDA toolkit headers are incompatible",
        INSTALL_COMPILER,
    ),
    _Symptom("compiler", r"\.(c|cc|cpp|cu|h|hpp|cuh)[:(][\d:]+\)?: (fatal |catastrophic )?error", INSTALL_COMPILER),
    _Symptom(
        "compiler",
        r"Ninja build failed|ninja: build stopped|Error building extension|CppCompileError|NVCC compilation failed"
        r"|Command '\['[^']*(ninja|nvcc|gcc|cc|[cg]\+\+)'.* returned non-zero",
        INSTALL_COMPILER,
    ),
    _Symptom(
        "driver",
        r"NVIDIA driver on your system is too old|CUDA driver version is insufficient|Found no NVIDIA driver"
        r"|unsupported display driver / cuda driver combination|PTX was compiled with an unsupported toolchain",
        "Install an NVIDIA driver that is new enough for this vLLM, or choose an older one with --engine.",
    ),
    _Symptom(
        "driver",
        r"Driver/library version mismatch|No CUDA GPUs are available|CUDA (driver initialization failed|unknown error)"
        r"|uncorrectable ECC error|GPU is lost|fallen off the bus|system not yet initialized",
        "The GPU or its driver is out of order. Check `nvidia-smi` and `dmesg`, and run `inferbook doctor`.",
        only_raised=True,
    ),
    _Symptom(
        "busy",
        r"Free memory on device .{0,200} is less than desired|[Aa]ddress already in use|is/are busy or unavailable",
        "Stop whatever else is using the GPU or the port.",
    ),
    _Symptom(
        "timeout",
        r"Timed out waiting for (new )?(engine|DP Coordinator)|VLLM_ENGINE_READY_TIMEOUT_S"
        r"|Did not receive response from front-end",
        "vLLM gave up on a slow start. Compiled kernels are kept, so the next start is quicker. "
        "If VLLM_ENGINE_READY_TIMEOUT_S is set, raise or unset it.",
        only_raised=True,
    ),
    _Symptom(
        "network",
        r"\b(5\d\d Server|429 Client) Error|(Server|Client) error '(5\d\d|429)|HTTP (Error |status )?(5\d\d|429)\b"
        r"|Too Many Requests|Service (Temporarily )?Unavailable|Bad Gateway|Gateway Time-?out",
        "The model hub or a proxy is failing. Try again later; HF_HUB_OFFLINE=1 uses only what is downloaded.",
        only_raised=True,
    ),
    _Symptom(
        "network",
        r"Temporary failure in name resolution|Name or service not known|Network is unreachable|dns error"
        r"|couldn't connect to 'https|LocalEntryNotFoundError|HTTPSConnectionPool|CERTIFICATE_VERIFY_FAILED"
        r"|^(httpx2?|httpcore2?|requests\.exceptions|urllib3\.exceptions)\.\w*(Timeout|(Connect|Proxy|Protocol)\w*Error)",
        "Check this machine's connection.",
        only_raised=True,
    ),
)
_PREFIX = re.compile(r"^(\([^)]*pid=\d+\) ?)?((DEBUG|INFO|WARNING|ERROR) [\d-]+ [\d:]+ \[[^]]*\] ?)?(\[rank\d+\]: )?")
_NOTICE = re.compile(r"\b(DEBUG|INFO|WARNING) \d\d-\d\d ")
_EXCEPTION = re.compile(r"^[\w.]*(Error|Exception)\b(:|$)|^vllm[\w ]*: error: ")
_END_OF_TRACEBACK = re.compile(r"^([a-z_]\w*\.)*[A-Z][a-z]\w+(:|$)")  # whatever the exception's name
_CRASH = re.compile(r"^Fatal Python error|Segfault encountered|^terminate called")
# These only say that another process is gone.
_WRAPPER = re.compile(
    r"Engine core initialization failed|WorkerProc initialization failed|EngineDeadError"
    r"|^RuntimeError: (cancelled|Executor failed|Process .{0,80} died with exit code)"
)
_CRASH_CODE = re.compile(r"(Failed core proc.{0,200}': |exit code:? )(-(4|6|7|8|11)|[1-9]\d?)\b")
_TOLD_TO_END = re.compile(r"API server: shutdown triggered|KeyboardInterrupt: terminated")


def _messages(log: str) -> list[str]:
    """The log's lines without their prefixes. Notices and warnings go: healthy starts print alarming ones."""
    messages = (_PREFIX.sub("", line) for line in safe(log).splitlines() if not _NOTICE.search(line))
    return [message for message in messages if message.strip()]


def _exception_indices(messages: list[str]) -> list[int]:
    """The places of the messages that are an exception or a crash."""
    found = []
    for index, message in enumerate(messages):
        after_frames = any(earlier.startswith('  File "') for earlier in messages[max(0, index - 3) : index])
        ends_traceback = after_frames and _END_OF_TRACEBACK.match(message)
        if ends_traceback or _EXCEPTION.search(message) or _CRASH.search(message):
            found.append(index)
    return found


def _exceptions(messages: list[str]) -> list[str]:
    return [messages[index] for index in _exception_indices(messages)]


def recognise(log: str) -> EnvironmentFault | None:
    """Return the fault of the environment that a failed process's log shows, or None."""
    messages = _messages(log)
    raised = _exceptions(messages)
    for symptom in _SYMPTOMS:
        for line in raised if symptom.only_raised else messages:
            if re.search(symptom.pattern, line):
                return EnvironmentFault(symptom.kind, f"{line.strip()[:300].rstrip('.')}. {symptom.remedy}")
    return None


def killed(what: str) -> EnvironmentFault:
    """Return the fault for a process that something outside inferbook ended."""
    return EnvironmentFault("killed", f"{what}. {_WHO_KILLED}")


def told_to_end(log: str) -> bool:
    """Return whether vLLM logged that it got SIGTERM or SIGINT, after which it exits as if all were well."""
    return bool(_TOLD_TO_END.search(log))


def worker_vanished(log: str) -> bool:
    """Return whether vLLM lost a process that left neither an exception nor a crash report, as only SIGKILL does."""
    messages = _messages(log)
    raised = _exceptions(messages)
    explained = any(find(message, IN_THE_LOG) or _CRASH_CODE.search(message) for message in messages)
    return bool(raised) and all(map(_WRAPPER.search, raised)) and not explained


def blames_the_machine(error: str) -> bool:
    """Return whether a stored run's error is no fault of its configuration, so that the next sweep tries again."""
    what, _, line = error.partition(": ")
    if not what.startswith(("The server", "The load client")) or what.startswith("The server hung"):
        return False
    return bool(re.search(r"exited with code (-9|137|143)\b", what) or recognise(line) or worker_vanished(line))


def deciding_line(log: str) -> str:
    """Return the first line that names a known cause; else the last exception, wrappers aside; else the last line."""
    messages = _messages(log)
    for message in messages:
        # A traceback also quotes the source line that raises, indented.
        if not message.startswith(" ") and find(message, IN_THE_LOG):
            return message.strip()[:500]
    raised = _exception_indices(messages)
    if not raised:
        return _ending(log)
    causes = [index for index in raised if not _WRAPPER.search(messages[index])]
    last = (causes or raised)[-1]
    # A validation error only counts its problems; the first of them follows on the next lines.
    length = 3 if "validation error" in messages[last] else 1
    shown = [line.strip() for line in messages[last : last + length] if "For further information" not in line]
    return " ".join(shown).split(" [type=")[0][:500]


def _ending(log: str) -> str:
    """Quote the last line that is not from the access log."""
    lines = [line for line in safe(log).splitlines() if line.strip() and ' HTTP/1.1"' not in line]
    if not lines:
        return "its log is empty"
    return f"its log ends with: {_PREFIX.sub('', lines[-1]).strip()[:500]}"
