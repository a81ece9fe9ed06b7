"""Slurm's own commands."""

import argparse
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from inferbook.errors import EnvironmentFault, InputError

_ENDED = (
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
)
_PLACING = {"partition": "-p", "constraint": "-C", "nodelist": "-w", "exclude": "-x", "gres": None}
_OURS = re.compile(
    r"--(array|job-name|output|error|chdir|wrap|wait|nodes|ntasks|clusters|gpus[\w-]*)(=|$)|-[aJoeDWNnMG]"
)
_CORES_PER_GPU = 8
_MEMORY_SHARE = 0.9  # a node may keep some for itself


def _ask(*command: str) -> str:
    if not shutil.which(command[0]):
        raise InputError(f"--slurm: there is no `{command[0]}` here. Run this on a cluster's login node.")
    # These would change what the commands list, or cancel.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SINFO_", "SCANCEL_"))}
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise EnvironmentFault("network", f"{command[0]} failed: {' '.join(done.stderr.split())}")
    return done.stdout


@dataclass(frozen=True)
class Options:
    """What the user passes on to sbatch."""

    words: Sequence[str]
    placement: dict[str, str]  # those that decide which nodes a job may get

    @classmethod
    def parse(cls, texts: Sequence[str]) -> "Options":
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        for name, short in _PLACING.items():
            parser.add_argument(f"--{name}", *filter(None, [short]), default=os.environ.get(f"SBATCH_{name.upper()}"))
        try:
            placing, others = parser.parse_known_args([word for text in texts for word in shlex.split(text)])
        except (ValueError, argparse.ArgumentError) as error:
            raise InputError(f"--sbatch: {error}.") from None
        for word in filter(_OURS.match, others):
            raise InputError(f"--sbatch: inferbook sets {word} for each job. Remove it.")
        if others and not others[0].startswith("-"):
            raise InputError(f"--sbatch: '{others[0]}' is no option. Write them as for sbatch: --sbatch='-p gpu'.")
        if placing.gres and not re.fullmatch(r"gpu(:\d*[a-z][\w.-]*)?", placing.gres, re.IGNORECASE):
            raise InputError(
                "--sbatch: give --gres only the cards' type, as in --gres=gpu:h100. Layouts set the count."
            )
        placement = {name: value for name, value in vars(placing).items() if value}
        return cls([*(f"--{k}={v}" for k, v in placement.items() if k != "gres"), *others], placement)

    @property
    def gres(self) -> str:
        return self.placement.get("gres", "gpu")

    def sets(self, *prefixes: str) -> bool:
        return any(word.startswith(prefixes) for word in self.words)


class Node(NamedTuple):
    gpus: int
    cores: int
    memory_mb: int


def nodes(options: Options) -> list[Node]:
    """Those of the chosen partition, or else of the default one."""
    partition, listed = options.placement.get("partition"), options.placement.get("nodelist")
    limits = [f"--partition={partition}"] * bool(partition) + [f"--nodes={listed}"] * bool(listed)
    lines = [line.split("|") for line in _ask("sinfo", "--noheader", "--Node", "--format=%P|%G|%c|%m", *limits).split()]
    found = []
    for name, gres, cores, memory_mb in lines:
        if partition or name.endswith("*"):
            counts = re.findall(rf"(?:^|,){re.escape(options.gres)}(?::[^:,(]+)?:(\d+)(?=[,(]|$)", gres)
            found.append(Node(sum(map(int, counts)), int(cores.rstrip("+")), int(memory_mb.rstrip("+"))))
    if not found or ("gres" in options.placement and not any(node.gpus for node in found)):
        asked = " ".join(f"--{name}={value}" for name, value in options.placement.items()) or "the default partition"
        raise InputError(f"Slurm has no node for {asked}. `sinfo -o '%P %G %N'` lists them; choose with --sbatch.")
    return found


def resources(gpus: int, among: Sequence[Node], options: Options) -> list[str]:
    """A job's share of a node. Slurm's own default, often one core, would starve the server and the client."""
    shares = [(node, gpus / node.gpus if gpus else 1) for node in among if node.gpus >= gpus]
    cores = min(_CORES_PER_GPU * max(1, gpus), *(max(1, int(node.cores * share)) for node, share in shares))
    memory_mb = min(max(1, int(_MEMORY_SHARE * node.memory_mb * share)) for node, share in shares)
    return [
        *[f"--gres={options.gres}:{gpus}"] * bool(gpus),
        *[f"--cpus-per-task={cores}"] * (not options.sets("--cpus-per", "-c")),
        *[f"--mem={memory_mb}M"] * (not options.sets("--mem")),
    ]


def submit(name: str, indices: Sequence[int], words: Sequence[str], command: Sequence[str]) -> str:
    array = ["--parsable", f"--job-name={name}", f"--array={','.join(map(str, indices))}", "--nodes=1", "--ntasks=1"]
    return _ask("sbatch", *array, *words, f"--wrap=exec {shlex.join(command)}").strip().partition(";")[0]


class Job(NamedTuple):
    id: str
    state: str
    place: str  # its node, or why it waits

    @property
    def ended(self) -> bool:
        return self.state in _ENDED


def jobs(name: str) -> dict[int, Job]:
    """By their index in the array. Slurm forgets a job some minutes after its end."""
    listed = _ask("squeue", "--noheader", "--all", "--array", "--states=all", f"--name={name}", "--format=%K|%i|%T|%R")
    return {
        int(index): Job(*rest)
        for index, *rest in (line.split("|", 3) for line in listed.splitlines())
        if index.isdecimal()
    }


def cancel(name: str) -> None:
    _ask("scancel", f"--name={name}")
