"""Keep secrets out of everything stored, and this machine's names and paths out of everything shown."""

import os
import re
import socket
from functools import cache
from pathlib import Path

from inferbook.spec.values import SECRET_NAME

_USUAL_ROOTS = "home root Users tmp var opt usr mnt media data scratch srv work workspace nfs gpfs lustre"
# vLLM logs its arguments, and HTTP errors quote headers and signed addresses.
_LABELLED = re.compile(
    r"""(\bBearer +|(?:api[_-]key|hf[_-]token)(?:'?[:=] ?\[?'?| (?=\S*\d))|[?&][\w-]*(?:token|signature)=)"""
    r"""(?!None|True|False)[\w.~+/=%-]{4,}""",
    re.IGNORECASE,
)


def without_secrets(text: str) -> str:
    for name, value in os.environ.items():
        if SECRET_NAME.search(name) and len(value) >= 8:
            text = text.replace(value, "<secret>")
    text = re.sub(r"\bhf_[A-Za-z0-9]{30,}|(?<=://)[^\s/@:]+:[^\s/@]+(?=@)", "<secret>", text)
    return _LABELLED.sub(r"\1<secret>", text)


@cache
def _paths() -> re.Pattern[str]:
    # Only paths under a real top-level folder, so that routes such as /v1/completions stay.
    roots = {*_USUAL_ROOTS.split(), *(entry.name for entry in Path("/").iterdir())}
    known = {str(Path.home()), str(Path.cwd())} - {"/"}  # these may hold spaces
    starts = [*map(re.escape, sorted(known, key=len, reverse=True)), *(f"/{re.escape(root)}(?=/)" for root in roots)]
    return re.compile(
        rf"(?:(?<![\w/.-])(?<!<packages>)|(?<=://)|(?<=\\n))(?:{'|'.join(starts)})(?![\w.-])[^\s'\"\\,;:)\]]*"
    )


def _shorten(match: re.Match[str]) -> str:
    _, found, module = match[0].rpartition("-packages/")
    return f"<packages>/{module}" if found else "<path>"


def anonymous(text: str) -> str:
    """The text without secrets, absolute paths, network addresses other than loopback, or the host's name."""
    text = _paths().sub(_shorten, without_secrets(text))
    text = re.sub(r"(?<![\w.-])(?!127\.|0\.0\.0\.0)(\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)", "<address>", text)
    return without_host(text)


def without_host(text: str) -> str:
    name = socket.gethostname().split(".")[0]
    if name == "localhost":
        return text
    return re.sub(rf"(?<![\w<-]){re.escape(name)}(\.[a-z][\w-]*)*(?![\w>-])", "<host>", text)
