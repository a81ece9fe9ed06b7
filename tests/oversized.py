"""Input that is past a limit, or that a parser chokes on. The tests and benchmarks/limits.py share it."""

import json
from dataclasses import dataclass

from support import experiment_text

RUN = "run x.yml --dry-run"
ALIASES = "a: &a [1,1,1,1,1,1,1,1,1]\n" + "".join(
    f"{name}: &{name} [{','.join([f'*{before}'] * 9)}]\n" for before, name in zip("abcdefgh", "bcdefghi", strict=True)
)


@dataclass(frozen=True)
class Case:
    command: str
    refusal: str  # a regular expression
    text: str = ""  # of x.yml
    size: int = 0  # of the sparse file `big`

    def write(self, folder):
        (folder / "x.yml").write_text(self.text)
        with (folder / "big").open("wb") as file:
            file.truncate(self.size)


def replaying(file):
    return experiment_text(workloads={"w": {"kind": "trace", "file": file}})


CASES = {
    "aliases as a key": Case(RUN, "limit", ALIASES + "? *i\n: 1\n"),
    "one alias as a key": Case(RUN, "Keys are limited to plain names", "a: &a [1]\n? *a\n: 1\n"),
    "aliases as values": Case(RUN, "the limits are 50,000 values", ALIASES),
    "merged aliases": Case(
        RUN, "limits are", ALIASES.replace("[*", "{<<: [*").replace("]\n", "]}\n").replace("1]}", "1]")
    ),
    "deep YAML": Case(RUN, "limit of 30 levels", "a: " + "[" * 600 + "]" * 600),
    "1 MB of YAML": Case(RUN, "limit of 100 kB", "a:\n" + "- 1\n" * 250_000),
    "a long number": Case(RUN, "limit of 100 digits", "repeats: " + "9" * 5000),
    "a bad tag": Case(RUN, "x.yml:1: 'maybe' is not a valid bool", "restart: !!bool maybe"),
    "a bad date": Case(RUN, "x.yml:1: '2026-13-45' is not a valid timestamp", "title: 2026-13-45"),
    "a NUL in a flag": Case(RUN, "control character", experiment_text(matrix=[{"flags": {"a": "b\0c"}}])),
    "a device as an experiment": Case("run /dev/zero --dry-run", "limit of 100 kB"),
    "a device as a trace": Case(RUN, "is a device.*limit of 200 MB", replaying("/dev/zero")),
    "a device as a log": Case("capacity qwen3.8-27b --log /dev/zero", "is a device.*limit of 200 MB"),
    "a device as a model": Case("capacity /dev/zero --context 1k --kv-pool-gib 8", "is a device.*limit of 20 MB"),
    "a large trace": Case(RUN, "limit of 200 MB", replaying("big"), size=10**9),
    "a large log": Case("capacity qwen3.8-27b --log big", "limit of 200 MB", size=10**9),
    "a trace of one line": Case(RUN, "longer than the limit", replaying("big"), size=10**7),
    "a line of equals signs": Case("import x.yml", "no result", "=" * 100_000),
    "broken JSON lines": Case("import x.yml", "limit of 1,000", (json.dumps({"completed": 1})[:-1] + "\n") * 50_000),
}
