"""Load an experiment file, and select among its configurations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from inferbook.errors import InputError, suggest
from inferbook.spec import suite
from inferbook.spec.configuration import Configuration
from inferbook.spec.matrix import ExperimentFile, Matrix, flatten
from inferbook.spec.traffic import AnyWorkload, Arrival
from inferbook.spec.yamlfile import YamlFile


@dataclass(frozen=True)
class Experiment:
    path: Path
    title: str
    smoke: bool
    family: bool  # whether its configurations are ranked against other families'
    repeats: int
    restart: bool  # whether each repeat has a server start of its own
    workloads: Mapping[str, AnyWorkload]
    traces: Mapping[str, Sequence[Arrival]]  # by the workload's name
    for_speculation: frozenset[str]
    configurations: Sequence[Configuration]

    @property
    def name(self) -> str:
        return self.path.stem

    def workloads_of(self, c: Configuration) -> dict[str, AnyWorkload]:
        """Some workloads run only with speculation, and on the configurations that it is compared with."""
        wanted = c.settings.speculation != "none" or any(self.baseline(other) is c for other in self.configurations)
        return {name: w for name, w in self.workloads.items() if wanted or name not in self.for_speculation}

    def baseline(self, c: Configuration) -> Configuration | None:
        """The configuration without speculation that is most like a speculating one."""

        def place(x: Configuration) -> tuple[object, ...]:
            return x.settings.model, x.settings.weights, x.settings.layout, x.settings.power_cap_w

        if c.settings.speculation == "none":
            return None
        plain = [x for x in self.configurations if x.settings.speculation == "none" and place(x) == place(c)]
        return min(plain, key=lambda x: len({*x.changes} ^ {*c.changes}), default=None)


def load(path: Path) -> Experiment:
    source = YamlFile(path)
    file = source.parse(ExperimentFile, source.data)
    loads = suite.load(source, file.workloads)
    workloads, for_speculation = loads.workloads, frozenset(loads.for_speculation)
    if for_speculation == workloads.keys():
        source.fail(("workloads",), "all are `for_speculation`. Remove that from at least one.")
    configurations = Matrix(source, file).configurations()
    needed, longest = max((w.context, name) for name, w in workloads.items())
    for c in configurations:
        if (context := min(c.settings.context, c.settings.overlay(c.cpu or c.settings).context)) < needed:
            problem = f"'{longest}' needs {needed:,} tokens, and {c.name} has a context of {context:,}."
            source.fail(("workloads",), f"{problem} Raise `context`, or shorten the workload.")
    about = path, file.title or path.stem, file.smoke, file.family and not file.smoke, file.repeats, file.restart
    return Experiment(*about, workloads, loads.traces, for_speculation, configurations)


def load_all(path: Path) -> list[Experiment]:
    """The experiment in a file, or all those in a folder."""
    if not path.is_dir():
        return [load(path)]
    files = [file for file in sorted(path.glob("*.y*ml")) if not file.name.startswith(("prices", "."))]
    if not files:
        raise InputError(f"{path} holds no experiment file. Give a .yml file, or the folder experiments/.")
    return [load(file) for file in files]


def _terms(c: Configuration) -> set[str]:
    settings = flatten(c.settings)
    words = {*c.name.split("/"), *(f"{k}={v}" for k, v in settings.items()), *["headline"] * c.headline}
    return {word.lower() for word in words}


def select(experiments: Sequence[Experiment], only: Sequence[str]) -> list[tuple[Experiment, Configuration]]:
    """The configurations that match any pattern: a whole name, or terms joined by commas that must all hold."""
    cells = [(e, c, _terms(c) | {e.name.lower()}) for e in experiments for c in e.configurations]
    known = sorted({word for _, c, terms in cells for word in (*terms, c.name.lower())})
    chosen: set[int] = set()
    for pattern in only:
        found = {i for i, (_, c, _) in enumerate(cells) if c.name.lower() == pattern.lower()}
        if not found:
            found = set(range(len(cells)))
            for term in (term.strip() for term in pattern.lower().split(",")):
                if not (words := {word for word in known if fnmatchcase(word, term)}):
                    hint = suggest(term, known)
                    remedy = hint if hint.startswith("Did") else "`inferbook run FILE --dry-run` lists the names."
                    raise InputError(f"--only {pattern}: no configuration has '{term}'. {remedy}")
                found &= {i for i, (_, c, terms) in enumerate(cells) if words & {*terms, c.name.lower()}}
        if not found:
            raise InputError(f"--only {pattern}: no configuration has all of these. Repeat --only to mean 'or'.")
        chosen |= found
    return [(e, c) for i, (e, c, _) in enumerate(cells) if i in chosen or not only]
