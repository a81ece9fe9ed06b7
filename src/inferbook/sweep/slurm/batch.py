"""What a submission and its jobs tell each other, through files in the results folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from inferbook.store.files import decode, encode, write_file
from inferbook.store.folder import Store
from inferbook.store.records import FORMAT, Machine, Record, Stored


class Cell(Record):
    file: str
    configuration: str
    gpus: int

    @property
    def name(self) -> str:
        return f"{Path(self.file).stem}/{self.configuration}"


class Order(Stored):
    """A job's index in its array is its place in `cells`."""

    root: str | None
    placement: dict[str, str]
    mode: bool | str
    cells: list[Cell]


class Report(Record):
    """Written when a job begins, and again when it has done all that it can."""

    format: int = FORMAT
    machine: Machine
    finished: bool = False
    skipped: str | None = None
    fault: bool = False


@dataclass(frozen=True)
class Batch:
    folder: Path
    order: Order

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(folder, decode(Order, folder / "order.json"))

    @classmethod
    def all(cls, store: Store) -> list[Self]:
        return [cls.read(file.parent) for file in sorted(store.path.glob("slurm/*/order.json"))]

    @classmethod
    def create(cls, store: Store, order: Order) -> Self:
        batch = cls(store.path / "slurm" / order.id, order)
        write_file(batch.folder / "order.json", encode(order))
        (batch.folder / Store.QUEUED).touch()
        return batch

    @property
    def job_name(self) -> str:
        return f"inferbook-{self.order.id}"

    @property
    def queued(self) -> bool:
        return (self.folder / Store.QUEUED).exists()

    def close(self) -> None:
        (self.folder / Store.QUEUED).unlink(missing_ok=True)

    def log(self, index: int) -> Path:
        return self.folder / f"{index}.log"

    def report(self, index: int) -> Report | None:
        file = self.folder / f"{index}.json"
        return decode(Report, file) if file.exists() else None

    def tell(self, index: int, report: Report) -> None:
        write_file(self.folder / f"{index}.json", encode(report))
