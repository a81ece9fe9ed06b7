"""Programs that only some experiments need. Each is installed on first need, into an environment of its own."""

import shutil
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from inferbook import project
from inferbook.runtime.installer import Installer


def install_once(prefix: Path, title: str, fill: Callable[[Path], object], say: Callable[[str], None]) -> None:
    """Have `fill` install into `prefix`, unless that is done. What an interrupted installation left is removed."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (prefix / "complete").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            say(f"Installing {title} into {prefix} (needed only once)")
            fill(prefix)
            (prefix / "complete").touch()


@dataclass(frozen=True)
class Tool:
    """A package from PyPI at a pinned version."""

    name: str
    version: str
    installed_bytes: int  # roughly
    parts: tuple[str, ...] = ()  # if given, these packages are installed instead of its dependencies
    requirements: tuple[str, ...] = ()  # further packages, as pip takes them
    source: str | None = None  # where it comes from, if that is not PyPI

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def prefix(self) -> Path:
        """The folder of its virtual environment."""
        return project.cache() / "tools" / f"{self.name}-{self.version}-{sys.implementation.cache_tag}"

    @property
    def program(self) -> Path:
        """Its executable."""
        return self.prefix / "bin" / self.name

    @property
    def packages(self) -> str:
        """Its site-packages folder, for another environment's PYTHONPATH."""
        return sysconfig.get_path("platlib", "venv", {"platbase": str(self.prefix)})

    @property
    def installed(self) -> bool:
        """Whether an installation has finished."""
        return (self.prefix / "complete").exists()

    def install(self, say: Callable[[str], None]) -> None:
        """Install it, unless that is done."""
        if not self.installed:
            install_once(self.prefix, str(self), self._install_into, say)

    def _install_into(self, prefix: Path) -> None:
        itself = f"{self.name} @ {self.source}" if self.source else f"{self.name}=={self.version}"
        arguments = [itself, *(f"{name}=={self.version}" for name in self.parts), *self.requirements]
        if self.parts:
            arguments.append("--no-deps")
        Installer(prefix).pip("install", *arguments, doing=f"install {self}")


AIPERF = Tool("aiperf", "0.13.0", 8 * 10**8)
ROUTER = Tool("vllm-router", "0.1.17", 10**8)
# It joins the engine's path, and must not bring a torch of its own.
NIXL = Tool("nixl", "1.5.2", 5 * 10**8, ("nixl-cu12", "nixl-cu13"))
INSPECT = Tool("inspect-ai", "0.3.298", 3 * 10**8, requirements=("openai==3.76.1",))
_WITH_INSPECT = (f"{INSPECT.name}=={INSPECT.version}", *INSPECT.requirements)
INSPECT_EVALS = Tool("inspect-evals", "0.26.0", 6 * 10**8, requirements=_WITH_INSPECT)
# The scorer that inspect-evals names for IFEval is not on PyPI.
IFEVAL = Tool(
    "instruction-following-eval",
    "0c495b2",
    7 * 10**8,
    requirements=(f"{INSPECT_EVALS.name}=={INSPECT_EVALS.version}", "langdetect", *_WITH_INSPECT),
    source="git+https://github.com/josejg/instruction_following_eval.git@0c495b2f95155e8b10acb919ae283bfb4d5be6e2",
)
