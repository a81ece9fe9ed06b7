"""Load an experiment file, and select among its configurations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

from pydantic import Field, RootModel

from inferbook import project
from inferbook.errors import InputError, suggest
from inferbook.spec.configuration import Configuration
from inferbook.spec.matrix import ExperimentFile, Matrix, flatten
from inferbook.spec.values import Name
from inferbook.spec.workload import Workload, WorkloadEntry
from inferbook.spec.yamlfile import YamlFile


class _Workloads(RootModel[Annotated[dict[Name, WorkloadEntry], Field(min_length=1)]]):
    pass


@dataclass(frozen=True)
class Experiment:
    path: Path
    title: str
    smoke: bool
    repeats: int
    restart: bool  # whether each repeat has a server start of its own
    workloads: Mapping[str, Workload]
    for_speculation: frozenset[str]
    configurations: Sequence[Configuration]

    @property
    def name(self) -> str:
        return self.path.stem

    def workloads_of(self, c: Configuration) -> dict[str, Workload]:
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
    entries = _workloads(source, file.workloads)
    workloads = {name: entry.workload() for name, entry in entries.items()}
    for_speculation = frozenset(name for name, entry in entries.items() if entry.for_speculation)
    if for_speculation == workloads.keys():
        source.fail(("workloads",), "all are `for_speculation`. Remove that from at least one.")
    configurations = Matrix(source, file).configurations()
    needed, longest = max((w.longest_prompt + w.output_len, name) for name, w in workloads.items())
    for c in configurations:
        if (context := min(c.settings.context, c.settings.overlay(c.cpu or c.settings).context)) < needed:
            problem = f"'{longest}' needs {needed:,} tokens, and {c.name} has a context of {context:,}."
            source.fail(("workloads",), f"{problem} Raise `context`, or shorten the workload.")
    title = file.title or path.stem
    return Experiment(path, title, file.smoke, file.repeats, file.restart, workloads, for_speculation, configurations)


def load_all(path: Path) -> list[Experiment]:
    """The experiment in a file, or all those in a folder."""
    if not path.is_dir():
        return [load(path)]
    files = [file for file in sorted(path.glob("*.y*ml")) if not file.name.startswith(("prices", "."))]
    if not files:
        raise InputError(f"{path} holds no experiment file. Give a .yml file, or the folder experiments/.")
    return [load(file) for file in files]


def _workloads(source: YamlFile, value: object) -> dict[str, WorkloadEntry]:
    if not isinstance(value, str):
        return source.parse(_Workloads, value, ("workloads",)).root
    folders = (project.TEMPLATE / "experiments", source.path.parent)
    suites = {file.stem: file for folder in folders for file in folder.glob("workloads/*.y*ml")}
    if value not in suites:
        source.fail(("workloads",), f"there is no workloads/{value}.yml. {suggest(value, suites)}")
    suite = YamlFile(suites[value])
    return suite.parse(_Workloads, suite.data).root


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
