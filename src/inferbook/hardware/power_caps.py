"""Change power caps, and put them back on every way out.

A note on disk holds a GPU's own limit before it changes. A keeper process, which is this module run as a program,
restores it when the harness ends, even by SIGKILL. If the keeper dies too, the next sweep finds the note.
"""

import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from inferbook import project
from inferbook.errors import EnvironmentFault, SweepStopped
from inferbook.hardware import nvml, occupancy
from inferbook.hardware.nvml import Card
from inferbook.store.files import decode, encode, write_file
from inferbook.store.records import FORMAT, Record

_SETTLE_S = 2


class Note(Record):
    """What is kept on disk while a GPU is capped. Limits are in milliwatts."""

    format: int = FORMAT
    own_mw: int  # the limit to put back
    ours_mw: int  # the limit that inferbook set


def note_of(card: Card) -> Path:
    """Return the path of the GPU's note, which exists only while its limit may need restoring."""
    return project.cache() / "power-caps" / f"{card.uuid}.json"


def obstacle(cards: Sequence[Card], cap_w: int) -> str | None:
    """Return why this cap cannot be set, or None. It tests the permission by setting each limit to what it is."""
    for card in cards:
        range_w, limit = card.cap_range_w(), card.limit_mw()
        if not range_w or not limit:
            return "these GPUs have no adjustable power cap"
        lowest_w, highest_w = range_w
        if not lowest_w <= cap_w <= highest_w:
            return f"the cap is outside the GPU's range of {lowest_w:g} to {highest_w:g} W"
        try:
            card.set_limit_mw(limit)
        except nvml.Error as error:
            return f"setting a power cap needs root, and CAP_SYS_ADMIN in a container (the driver says: {error})"
    return None


def _with_a_note(cards: Sequence[Card]) -> list[Card]:
    return [card for card in cards if note_of(card).exists()]


def _restore(cards: Sequence[Card], only_ours: bool = False) -> list[Card]:
    """Put back the GPUs that have a note, and return those that changed. A note goes only once its GPU is right."""
    changed, stuck = [], []
    for card in _with_a_note(cards):
        with FileLock(note_of(card).with_suffix(".lock")):  # a killed sweep's keeper may be at the same work
            if not note_of(card).exists():
                continue
            note = decode(Note, note_of(card))
            settled = False
            with suppress(nvml.Error):
                limit = card.limit_mw()
                changed_by_others = only_ours and limit != note.ours_mw
                settled = limit == note.own_mw or changed_by_others
                if not settled:
                    card.set_limit_mw(note.own_mw)
                    settled = card.limit_mw() == note.own_mw
                    changed.append(card)
            if settled:
                note_of(card).unlink()
            else:
                stuck.append(f"`nvidia-smi -i {card.uuid} -pl {note.own_mw / 1000:g}`")
    if stuck:
        raise SweepStopped(f"A power cap that inferbook set could not be undone. As root, run {' and '.join(stuck)}.")
    return changed


def recover(say: Callable[[str], None]) -> None:
    """Undo the caps of a sweep that crashed. A limit that has changed since is a reboot's or a person's, and stays."""
    if not any(project.cache().glob("power-caps/*.json")):
        return
    with nvml.cards() as cards:
        for card in _with_a_note(cards):
            with suppress(occupancy.Taken), occupancy.reserve([card]):  # a live sweep's cap stays
                if _restore([card], only_ours=True):
                    say(f"GPU {card.index} was left capped by a sweep that crashed. It is back at {card.cap_w()} W.")


@contextmanager
def capped(cards: Sequence[Card], cap_w: int) -> Iterator[None]:
    """Hold the GPUs at a power cap, in watts, which they have confirmed. Their own limits return afterwards."""
    command = [sys.executable, "-P", "-m", __name__, *(card.uuid for card in cards)]
    try:
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
        ) as keeper:
            assert keeper.stdout
            if not keeper.stdout.readline():
                raise EnvironmentFault("power cap", "The process that restores caps did not start, so none was set.")
            for card in cards:
                _set(card, cap_w)
            yield
    finally:
        _restore(cards)


def _set(card: Card, cap_w: int) -> None:
    write_file(note_of(card), encode(Note(own_mw=card.limit_mw() or 0, ours_mw=cap_w * 1000)))
    try:
        card.set_limit_mw(cap_w * 1000)
    except nvml.Error as error:
        raise EnvironmentFault("power cap", f"GPU {card.index} refused a cap of {cap_w} W: {error}.") from None
    deadline = time.monotonic() + _SETTLE_S
    while (actual_w := card.cap_w()) != cap_w:
        if time.monotonic() > deadline:
            remedy = "The server's management controller (BMC) may enforce a limit of its own."
            raise EnvironmentFault("power cap", f"GPU {card.index} reads {actual_w} W, not {cap_w} W as set. {remedy}")
        time.sleep(0.1)


def _run_keeper(uuids: Sequence[str]) -> None:
    """Wait for the harness to close standard input, then restore these GPUs."""
    for ignored in (signal.SIGINT, signal.SIGHUP):
        signal.signal(ignored, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with nvml.cards() as cards:  # also keeps the driver loaded, which would forget the cap otherwise
        try:
            print("ready", flush=True)
            sys.stdin.read()
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            _restore([card for card in cards if card.uuid in uuids])


if __name__ == "__main__":
    _run_keeper(sys.argv[1:])
