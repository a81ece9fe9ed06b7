"""Where things are: the project folder, the copy of it that the package carries, and the cache."""

import io
import os
import shutil
from pathlib import Path

from inferbook.errors import InputError

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the top-level folders inside the package; an editable install finds them in the checkout.
TEMPLATE = _PACKAGE / "template" if (_PACKAGE / "template").is_dir() else _PACKAGE.parents[1]
CONTENTS = ("_config.yml", "_toc.yml", "book", "notebooks", "experiments", "results/shipped", "results/published")
# A blank project has the files of blank/, and these. `plan` and `decide` read the published tables.
_BLANK_CONTENTS = (
    "_config.yml",
    "book/_static/inferbook.css",
    "book/_static/inferbook.js",
    "experiments/prices.yml",
    "results/published",
)

LOCAL = Path("results/local")
SHIPPED = Path("results/shipped")
PUBLISHED = Path("results/published")


def find() -> Path | None:
    """Return the project that holds the working directory, or None."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (folder / "_toc.yml").is_file() and (folder / "experiments").is_dir():
            return folder
    return None


def root() -> Path:
    """Return the project that holds the working directory. Outside one, raise InputError."""
    found = find()
    if found is None:
        raise InputError(
            f"{Path.cwd()} is not inside an inferbook project (a folder with _toc.yml and experiments/). "
            "Change into one, or make one with `inferbook init DIR`."
        )
    return found


def cache() -> Path:
    """Return the folder for engines and tools, which all of this user's projects share."""
    chosen = os.environ.get("INFERBOOK_CACHE")
    if chosen:
        return Path(chosen).expanduser().resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "inferbook"


def open_text(path: Path, limit_mb: int = 20, remedy: str = "Check the path.") -> io.TextIOWrapper:
    """Open a user's file or pipe, as Linux or Windows saved it, with its own line ends. Refuse one over the limit."""
    limit = limit_mb * 10**6
    too_large = InputError(f"{path} is larger than the limit of {limit_mb} MB. {remedy}")
    try:
        with path.open("rb") as file:
            if path.is_char_device() and not file.isatty():
                raise InputError(f"{path} is a device. Give a file within the limit of {limit_mb} MB.")
            if path.stat().st_size > limit:
                raise too_large
            data = file.read(limit + 1)
            if len(data) > limit:  # a pipe does not tell its size
                raise too_large
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace", newline="")


def read_text(path: Path, limit_mb: int = 20, remedy: str = "Check the path.") -> str:
    """Return all the text of what `open_text` opens."""
    return open_text(path, limit_mb, remedy).read()


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and all(entry.name in (".git", ".venv") for entry in path.iterdir())


def init(folder: Path, blank: bool = False) -> None:
    """Make a new project in a folder that is empty or does not exist yet. A blank one has none of our chapters."""
    if folder.exists() and not _is_empty_folder(folder):
        raise InputError(f"{folder} exists and is not an empty folder. Name a new or empty one; nothing was changed.")
    folder.mkdir(parents=True, exist_ok=True)
    if blank:
        shutil.copytree(_PACKAGE / "blank", folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    for name in _BLANK_CONTENTS if blank else CONTENTS:
        if (TEMPLATE / name).is_dir():
            shutil.copytree(TEMPLATE / name, folder / name, ignore=shutil.ignore_patterns(".*"))
        else:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(TEMPLATE / name, folder / name)
    (folder / ".gitignore").write_text(f"/.venv/\n/_build/\n/{LOCAL}/\n.ipynb_checkpoints/\n")
