"""Pin, size, download and evict checkpoints."""

import hashlib
import json
import math
import os
import re
import shutil
import sys
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import constants, errors

from inferbook.errors import EnvironmentFault, suggest
from inferbook.runtime import processes
from inferbook.runtime.faults import deciding_line, recognise
from inferbook.spec.configuration import Checkpoint
from inferbook.store.folder import Store

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "IProgress not found")  # of the hub's progress bars in a notebook; they are off
    from huggingface_hub.utils import disable_progress_bars, httpx  # type: ignore[attr-defined]

RESERVE_BYTES = 2 * 10**9  # left free for logs, runs and compiled kernels
_FAULT_EXIT = 3
_WEIGHTS = (".safetensors", ".bin", ".pt", ".pth", ".gguf", ".onnx", ".h5", ".msgpack")


@contextmanager
def _hub_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, httpx.HTTPError, errors.EntryNotFoundError, RuntimeError) as error:
        raise _fault(name, error) from error


def _fault(name: str, error: BaseException) -> EnvironmentFault:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, errors.GatedRepoError):
        return EnvironmentFault("token", f"{name} is gated. Accept its licence on Hugging Face and set HF_TOKEN.")
    if isinstance(error, errors.RepositoryNotFoundError) or status == 404:
        remedy = "Check its spelling and revision; if it is private, set HF_TOKEN."
        return EnvironmentFault("checkpoint", f"{name} was not found on Hugging Face. {remedy}")
    if status in (401, 403):
        return EnvironmentFault("token", f"Hugging Face refuses {name} (HTTP {status}). Check HF_TOKEN and any proxy.")
    cause = f"{type(error).__name__}: {error}".splitlines()[0]
    known = recognise(cause)
    return EnvironmentFault(known.kind if known else "network", f"{name} could not be fetched ({cause[:200]}).")


def _fingerprint(paths: Sequence[Path]) -> str:
    """Stands for a local checkpoint's commit: every file's name, size, and first and last megabyte."""
    digest = hashlib.sha256()
    for path in paths:
        if not path.is_file() or path.name.startswith("."):
            continue
        size = path.stat().st_size
        with path.open("rb") as file:
            head = file.read(2**20)
            file.seek(max(0, size - 2**20))
            digest.update(f"{path.name}:{size}:".encode() + head + file.read())
    return digest.hexdigest()[:40]


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if path.exists())


def free_bytes(folder: Path | None = None) -> int:
    """Return the free bytes on the disk of the hub's cache, or of another folder, which need not exist yet."""
    return shutil.disk_usage(_nearest_existing(folder or Path(constants.HF_HUB_CACHE))).free


def on_the_cache_disk(folder: Path) -> bool:
    """Return whether what is written to this folder leaves less disk space for checkpoints."""
    return _nearest_existing(folder).stat().st_dev == _nearest_existing(Path(constants.HF_HUB_CACHE)).stat().st_dev


def _repository(name: str) -> Path:
    return Path(constants.HF_HUB_CACHE, "models--" + name.replace("/", "--"))


def _pin_key(checkpoint: Checkpoint) -> str:
    return f"{checkpoint.name}@{checkpoint.revision or 'main'}"


class Checkpoints:
    """The checkpoints in Hugging Face's cache, with the commits and downloads that a store's ledger notes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._listings: dict[Checkpoint, dict[str, int]] = {}
        disable_progress_bars()

    def pinned(self, checkpoint: Checkpoint) -> Checkpoint | None:
        """Return the checkpoint at the commit of its first use, or None if it has not been used. Needs no network."""
        if checkpoint.folder:
            if not checkpoint.folder.is_dir() or _absent(checkpoint.folder, checkpoint):
                return None
            paths = [checkpoint.folder / shard for shard in checkpoint.shards] or sorted(checkpoint.folder.iterdir())
            return replace(checkpoint, revision=_fingerprint(paths))
        commit = self._store.ledger().pins.get(_pin_key(checkpoint))
        return replace(checkpoint, revision=commit) if commit else None

    def pin(self, checkpoint: Checkpoint, remember: bool = True) -> Checkpoint:
        """Return the checkpoint at a fixed commit, asking the hub on its first use. `remember` notes that commit."""
        known = self.pinned(checkpoint)
        if known:
            return known
        if checkpoint.folder:
            absent = _absent(checkpoint.folder, checkpoint)
            what = f"file {absent}" if absent else f"folder {checkpoint.folder}"
            raise EnvironmentFault("checkpoint", f"There is no {what}. Correct its path.")
        try:
            with _hub_errors(checkpoint.name):
                commit = hub.model_info(checkpoint.name, revision=checkpoint.revision, timeout=30).sha
        except EnvironmentFault:
            file = checkpoint.file or "config.json"
            cached = hub.try_to_load_from_cache(checkpoint.name, file, revision=checkpoint.revision)
            if not isinstance(cached, str):
                raise
            commit = Path(cached).parents[file.count("/")].name
        assert commit
        if remember:
            with self._store.edit_ledger() as ledger:
                ledger.pins[_pin_key(checkpoint)] = commit
        return replace(checkpoint, revision=commit)

    def missing_bytes(self, checkpoint: Checkpoint, weights: bool = True) -> int:
        """Return how many bytes are still to be downloaded. Raises if this user may not download them."""
        if checkpoint.folder:
            return 0
        snapshot = _snapshot(checkpoint)
        try:
            files = self._files(checkpoint, weights)
        except EnvironmentFault:
            whole = not _absent(snapshot, checkpoint) if checkpoint.file else _looks_whole(snapshot, weights)
            if whole:  # a machine without a network can use what it was given
                return 0
            raise
        return sum(size for name, size in files.items() if not (snapshot / name).exists())

    def fetch(
        self, checkpoint: Checkpoint, weights: bool, say: Callable[[str], None], tick: Callable[[], None] | None = None
    ) -> Path:
        """Download what is missing, and return the checkpoint's folder.

        Without `weights`, only its small files are fetched. `tick` is called meanwhile, and may raise to stop.
        """
        if checkpoint.folder:
            return checkpoint.folder
        missing = self.missing_bytes(checkpoint, weights)
        if missing:
            if missing + RESERVE_BYTES > free_bytes():
                need = f"{checkpoint.name} needs {missing / 1e9:,.1f} GB, and {free_bytes() / 1e9:,.1f} GB are free."
                raise EnvironmentFault("disk", f"{need} Free space, move HF_HOME, or pass --evict (make: EVICT=1).")
            if not _repository(checkpoint.name).exists():
                with self._store.edit_ledger() as ledger:
                    ledger.downloads[str(checkpoint.revision)] = checkpoint.name
            say(f"  downloading {checkpoint.full_name}, {missing / 1e9:,.1f} GB")
            commit, files = str(checkpoint.revision), list(self._files(checkpoint, weights))
            if tick:
                _download_in_a_process(checkpoint.name, commit, files, tick)
            else:
                _download(checkpoint.name, commit, files)
        return _snapshot(checkpoint)

    def evict(self, needed_bytes: int, keep: Collection[str], say: Callable[[str], None]) -> None:
        """Delete our own downloads, oldest first, until the bytes fit. What the user downloaded stays."""
        for commit, name in self._store.ledger().downloads.items():
            if needed_bytes + RESERVE_BYTES <= free_bytes():
                return
            others = {snapshot.name for snapshot in _repository(name).glob("snapshots/*")} - {commit}
            if name in keep or others:
                continue
            say(f"  evicting {name} to free disk space")
            with suppress(errors.CacheNotFound):
                hub.scan_cache_dir().delete_revisions(commit).execute()
            shutil.rmtree(_repository(name), ignore_errors=True)  # what an interrupted download left
            with self._store.edit_ledger() as ledger:
                del ledger.downloads[commit]

    def _files(self, checkpoint: Checkpoint, weights: bool) -> dict[str, int]:
        if checkpoint not in self._listings:
            with _hub_errors(checkpoint.name):
                self._listings[checkpoint] = _listing(checkpoint)
        files = self._listings[checkpoint]
        return {name: size for name, size in files.items() if weights or not name.endswith(_WEIGHTS)}


def _download(name: str, commit: str, files: Sequence[str]) -> None:
    with _hub_errors(name):
        hub.snapshot_download(name, revision=commit, allow_patterns=list(files))


def _download_in_a_process(name: str, commit: str, files: Sequence[str], tick: Callable[[], None]) -> None:
    """The hub's threads cannot be stopped, and one checkpoint may take an hour. This module is the program."""
    command = [sys.executable, "-P", "-m", __name__, name, commit, *files]
    code, printed = processes.run_within(math.inf, command, os.environ, tick)
    if code == _FAULT_EXIT:
        raise EnvironmentFault(*json.loads(printed.splitlines()[-1]))
    if code:
        raise EnvironmentFault("network", f"{name} could not be fetched ({deciding_line(printed)}).")


def _snapshot(checkpoint: Checkpoint) -> Path:
    return _repository(checkpoint.name) / "snapshots" / (checkpoint.revision or "main")


def folder_of(checkpoint: Checkpoint) -> Path:
    """Return where a checkpoint's files lie once it is pinned and fetched."""
    return checkpoint.folder or _snapshot(checkpoint)


def _absent(folder: Path, checkpoint: Checkpoint) -> Path | None:
    """Return the first of a GGUF checkpoint's files that is not in the folder."""
    return next((folder / shard for shard in checkpoint.shards if not (folder / shard).is_file()), None)


def _looks_whole(snapshot: Path, weights: bool) -> bool:
    shards = [path.name for path in snapshot.glob("*.safetensors")]
    totals = re.findall(r"-of-(\d+)\.", " ".join(shards))  # as in model-00001-of-00004.safetensors
    expected = max(map(int, totals), default=1)
    return (snapshot / "config.json").exists() and (not weights or len(shards) >= expected)


def _listing(checkpoint: Checkpoint) -> dict[str, int]:
    """The files that an engine reads, with their sizes. Repositories often hold the weights again in other formats."""

    def size_of(name: str) -> int:
        url = hub.hf_hub_url(checkpoint.name, name, revision=checkpoint.revision)
        return hub.get_hf_file_metadata(url, timeout=30).size or 0

    info = hub.model_info(checkpoint.name, revision=checkpoint.revision, files_metadata=True, timeout=30)
    listed = {file.rfilename: file.size for file in info.siblings or ()}
    for shard in checkpoint.shards:
        if shard not in listed:
            remedy = suggest(shard, [name for name in listed if name.endswith(".gguf")])
            raise EnvironmentFault("checkpoint", f"{checkpoint.name} has no file {shard}. {remedy}")
    files = {name: listed[name] for name in checkpoint.shards or [name for name in listed if "/" not in name]}
    if any(name.endswith(".safetensors") for name in files):
        files = {name: size for name, size in files.items() if not name.endswith(_WEIGHTS[1:])}
    # Anyone may list a gated repository. Only asking for a file shows whether this user has access.
    size_of("config.json" if "config.json" in files else next(iter(files), "config.json"))
    return {name: size_of(name) if size is None else size for name, size in files.items()}


if __name__ == "__main__":
    disable_progress_bars()
    try:
        _download(sys.argv[1], sys.argv[2], sys.argv[3:])
    except EnvironmentFault as fault:
        print(json.dumps([fault.kind, str(fault)]))
        sys.exit(_FAULT_EXIT)
