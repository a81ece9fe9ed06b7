"""Build the report from many stored runs. They are made up, and stay in a scratch project."""

import itertools
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from inferbook import engines, project
from inferbook.runtime import processes
from inferbook.spec.experiment import load_all
from inferbook.store import records as r
from inferbook.store.folder import Store

FEW, MANY, MOST_S, MOST_GB = 1300, 13000, 60, 2


def made_up(root: Path, store: Store) -> Iterator[r.Run]:
    """The shipped matrix on one machine after another, which also makes every table and chart grow."""
    model = Store(root / project.SHIPPED).runs()[0]
    machine, draw = Store(root / project.SHIPPED).start(model.start).machine, random.Random(0).uniform
    cells = [(e, c) for e in load_all(root / "experiments") if e.family for c in e.configurations]
    for number in itertools.count(1):
        for e, c in random.Random(number).sample(cells, len(cells)):
            start = r.Start(
                machine=machine, command=[], env={}, seconds=1, capacity=r.Capacity(tokens=10**6), idle_w=90
            )
            store.add_start(start, "")
            launch, pace, cap_w = engines.launch(c), draw(1, 9), c.settings.power_cap_w or 600
            settings = {
                "checkpoints": {role: r.Revision(name=x.name, revision="0" * 40) for role, x in c.checkpoints.items()},
                "flags": launch.flags,
                "env": launch.env,
                "hardware": r.Hardware(kind="gpu", name=f"Card {number}", count=c.layout.gpus, power_cap_w=cap_w),
            }
            for (name, w), repeat in itertools.product(e.workloads_of(c).items(), range(e.repeats)):
                identity = model.identity.model_copy(update=settings | {"workload": w})
                tokens = {"input_tokens": w.requests * w.longest_prompt, "output_tokens": w.requests * w.output_len}
                seconds = 30 * pace * draw(0.9, 1.1)
                facts = {"duration_s": seconds, "completed": w.requests, "peak_concurrency": w.at_once, **tokens}
                yield r.Run(
                    **{"experiment": e.name, "configuration": c.name, "workload": name, "repeat": repeat},
                    **{"key": identity.key, "identity": identity, "start": start.id},
                    summary=model.summary.model_copy(update=facts),
                    counters=r.Counters(**tokens),
                    telemetry=r.Telemetry(counter_j=500 * seconds, integrated_j=500 * seconds, longest_gap_s=0.1),
                )


def build(root: Path) -> tuple[float, float]:
    """Seconds, and the most memory that all its processes held together, in GB."""
    began, most = time.perf_counter(), 0
    with subprocess.Popen([sys.executable, "-m", "inferbook.cli", "book", "--no-measure"], cwd=root) as book:
        while book.poll() is None:
            with suppress(psutil.Error):
                top = psutil.Process(book.pid)
                most = max(most, sum(process.memory_info().rss for process in (top, *top.children(recursive=True))))
            with suppress(subprocess.TimeoutExpired):
                book.wait(0.5)  # faster polling would take CPU time from the build
    if book.returncode:
        sys.exit("The report did not build.")
    return time.perf_counter() - began, most / 1e9


def main() -> int:
    found = {}
    with processes.scratch() as folder:
        project.init(root := folder / "report")
        runs = made_up(root, store := Store(root / project.LOCAL))
        for stored, wanted in ((0, FEW), (FEW, MANY)):
            for run in itertools.islice(runs, wanted - stored):
                store.add_run(run)
            found[wanted] = seconds, gigabytes = build(root)
            print(f"report from {wanted:,} runs: {seconds:.0f} s, {gigabytes:.2f} GB", flush=True)
    return 0 if found[FEW][0] < MOST_S and found[MANY][0] <= 10 * found[FEW][0] and found[MANY][1] < MOST_GB else 1


if __name__ == "__main__":
    sys.exit(main())
