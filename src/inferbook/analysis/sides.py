"""Choose the two sides of a comparison among stored runs, and pair them up."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from inferbook import patterns
from inferbook.analysis import evidence, measured, selection
from inferbook.errors import InputError
from inferbook.patterns import Pattern
from inferbook.spec.experiment import nearest, without_aliases
from inferbook.spec.spelling import readable
from inferbook.store.folder import Store
from inferbook.store.observation import Observation, StoredRun
from inferbook.store.records import Run

Place = tuple[str, str]  # what is left of a configuration's name, and the workload


@dataclass(frozen=True)
class Series:
    """The newest run of each repeat of one key, on one machine."""

    observations: Sequence[Observation]

    @property
    def stored(self) -> list[StoredRun]:
        """Their stored records, each with its folder."""
        return [one.stored for one in self.observations if one.stored]

    @property
    def runs(self) -> list[Run]:
        """Their stored records."""
        return [one.run for one in self.stored]

    @property
    def settings(self) -> dict[str, str]:
        """All that is known of how they were made."""
        stored = self.observations[-1].stored
        return selection.recorded(stored) if stored else {}

    def values(self, metric: str) -> list[float]:
        """Return a metric's value in each repeat that has one."""
        return [one.values[metric] for one in self.observations if one.values.get(metric)]


Side = Mapping[Place, Mapping[str, Series]]  # then by experiment, since two may use the same names for unlike runs


def differences(base: Mapping[str, str], new: Mapping[str, str]) -> dict[str, tuple[str | None, str | None]]:
    """Return both sides' values of each setting that differs."""
    return {name: (base.get(name), new.get(name)) for name in {**base, **new} if base.get(name) != new.get(name)}


def choose(side: str, default: Sequence[Path], only: Sequence[str]) -> Side:
    """Return a side's runs. `side` is terms joined by commas: perhaps a folder, and words that each run must have."""
    folders, text = _split_off_folders(side)
    stored = evidence.stored_runs([Store(folder) for folder in folders or default])
    observations = [measured.observe(one) for one in stored]
    words = [selection.words(one, [text, *only]) for one in observations]
    known = {word for some in words for word in some}

    required = Pattern.parse(text, known, without_aliases)
    if required.unknown:
        hint = nearest(required.unknown, known, selection.REMEDY)
        problem = f"'{required.unknown}' is not a folder of results, and no stored run matches it"
        raise InputError(f"{side}: {problem}. {hint}")
    alternatives = [Pattern.parse(pattern, known, without_aliases) for pattern in only]

    # By place, then by key and machine, then by repeat. A later run replaces an earlier one.
    places = defaultdict[Place, dict[object, dict[int, Observation]]](lambda: defaultdict(dict))
    for one, observation, some in zip(stored, observations, words, strict=True):
        if required.holds(some) and (not only or any(pattern.holds(some) for pattern in alternatives)):
            place = _rest_of_name(one.run, required), one.run.workload
            places[place][one.run.key, measured.processor(one), one.publisher][one.run.repeat] = observation
    if not places:
        narrowed = " together with --only" if only else ""
        raise InputError(f"No stored run matches '{side}'{narrowed}. `inferbook runs` lists them.")
    return {
        place: _by_experiment(side, [Series(list(repeats.values())) for repeats in keys.values()])
        for place, keys in places.items()
    }


def _split_off_folders(side: str) -> tuple[list[Path], str]:
    terms = [side] if Path(side).expanduser().is_dir() else patterns.split(side)
    folders = {term: Path(term).expanduser() for term in terms if Path(term, "runs").expanduser().is_dir()}
    if not folders:
        return [], side
    return list(folders.values()), ",".join(term for term in terms if term not in folders)


def _rest_of_name(run: Run, required: Pattern) -> str:
    """The name without the parts that tell the sides apart, so that bf16/tp2 pairs with fp8/tp2."""
    named = {word for term, words in required.terms.items() if term not in required.stretches for word in words}
    named |= {word.rpartition("=")[2] for word in named if _names_a_part(word)}
    named |= {f"engine={word}" for word in named}
    if named & {run.configuration.lower(), f"{run.experiment}/{run.configuration}".lower()}:
        return ""
    parts = run.configuration.split("/")
    for stretch in required.stretches.values():
        named |= {part.lower() for part in parts if any(fnmatchcase(part.lower(), wanted) for wanted in stretch)}
    return "/".join(part for part in parts if part.lower() not in named)


def _names_a_part(word: str) -> bool:
    """Whether a word such as quantization=fp8 stands for a part of a configuration's name."""
    return word.startswith(("quantization=", "weights=", "parallelism=", "layout=", "speculative=", "speculation="))


def _by_experiment(side: str, candidates: Iterable[Series]) -> dict[str, Series]:
    """Unlike runs are never pooled, and choosing between those of one experiment is the user's."""
    found: dict[str, Series] = {}
    for series in candidates:
        run = series.runs[-1]
        first = found.setdefault(run.experiment, series)
        if first is not series:
            key = first.runs[0].key
            differing = differences(first.settings, series.settings) or {"key": (key, "another")}
            name, (one, other) = next(iter(differing.items()))
            term = key if name == "key" else f"{name}={one or other}"
            problem = f"{name} is {one} in some and {other} in others"
            remedy = f"Choose one kind, as in '{side},{term}'."
            raise InputError(f"'{side}' matches different runs of {readable(run.configuration)}: {problem}. {remedy}")
    return found
