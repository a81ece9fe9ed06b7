"""Where things are: the project folder, the copy of it that the package carries, and the cache."""

import os
import shutil
from pathlib import Path

from inferbook.errors import InputError

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the top-level folders inside the package; an editable install finds them in the checkout.
TEMPLATE = _PACKAGE / "template" if (_PACKAGE / "template").is_dir() else _PACKAGE.parents[1]
CONTENTS = ("_config.yml", "_toc.yml", "book", "notebooks", "experiments", "results/shipped", "results/published")

LOCAL = Path("results/local")
SHIPPED = Path("results/shipped")
PUBLISHED = Path("results/published")


def find() -> Path | None:
    """The project that holds the working directory, if any."""
    here = Path.cwd()
    return next((d for d in (here, *here.parents) if (d / "_toc.yml").is_file() and (d / "experiments").is_dir()), None)


def root() -> Path:
    """The project that holds the working directory."""
    found = find()
    if found is None:
        raise InputError(
            f"{Path.cwd()} is not inside an inferbook project (a folder with _toc.yml and experiments/). "
            "Change into one, or make one with `inferbook init DIR`."
        )
    return found


def cache() -> Path:
    """The folder for engines, shared by all of this user's projects."""
    if chosen := os.environ.get("INFERBOOK_CACHE"):
        return Path(chosen).expanduser().resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "inferbook"


def read_text(path: Path) -> str:
    """A user's file, as Linux or Windows saved it."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")


def init(folder: Path) -> None:
    """Make a new project in a folder that is empty or does not exist yet."""
    if folder.exists() and (not folder.is_dir() or any(p.name not in (".git", ".venv") for p in folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Name a new or empty one; nothing was changed.")
    folder.mkdir(parents=True, exist_ok=True)
    for name in CONTENTS:
        if (TEMPLATE / name).is_dir():
            shutil.copytree(TEMPLATE / name, folder / name, ignore=shutil.ignore_patterns(".*"))
        else:
            shutil.copyfile(TEMPLATE / name, folder / name)
    (folder / ".gitignore").write_text(f"/.venv/\n/_build/\n/{LOCAL}/\n.ipynb_checkpoints/\n")
