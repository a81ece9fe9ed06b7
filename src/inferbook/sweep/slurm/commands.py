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
_MEMORY_FRACTION = 0.9  # a node may keep some for itself


def _ask(*command: str) -> str:
    if not shutil.which(command[0]):
        raise InputError(f"--slurm: there is no `{command[0]}` here. Run this on a cluster's login node.")
    # These would change what the commands list, or cancel.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SINFO_", "SCANCEL_"))}
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise EnvironmentFault("network", f"{command[0]} failed: {' '.join(done.stderr.split())}")
    return done.stdout


@dataclass(frozen=True)
class SbatchOptions:
    """What the user passes on to sbatch."""

    words: Sequence[str]
    placement: dict[str, str]  # those that decide which nodes a job may get

    @classmethod
    def parse(cls, texts: Sequence[str]) -> "SbatchOptions":
        """Return the options in the values of --sbatch. Raises InputError for those that inferbook sets itself."""
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        for name, short in _PLACING.items():
            spellings = [f"--{name}", short] if short else [f"--{name}"]
            parser.add_argument(*spellings, default=os.environ.get(f"SBATCH_{name.upper()}"))
        try:
            placing, others = parser.parse_known_args([word for text in texts for word in shlex.split(text)])
        except (ValueError, argparse.ArgumentError) as error:
            raise InputError(f"--sbatch: {error}.") from None
        ours = [word for word in others if _OURS.match(word)]
        if ours:
            raise InputError(f"--sbatch: inferbook sets {ours[0]} for each job. Remove it.")
        if others and not others[0].startswith("-"):
            raise InputError(
                f"--sbatch: '{others[0]}' is not an option. Write options as for sbatch: --sbatch='-p gpu'."
            )
        if placing.gres and not re.fullmatch(r"gpu(:\d*[a-z][\w.-]*)?", placing.gres, re.IGNORECASE):
            raise InputError(
                "--sbatch: give --gres only the GPUs' type, as in --gres=gpu:h100. inferbook sets the count."
            )
        placement = {name: value for name, value in vars(placing).items() if value}
        words = [f"--{name}={value}" for name, value in placement.items() if name != "gres"]
        return cls(words + others, placement)

    @property
    def gres(self) -> str:
        """Slurm's name for the GPUs, without a count."""
        return self.placement.get("gres", "gpu")

    def sets(self, *prefixes: str) -> bool:
        """Return whether any of the options begins with one of these."""
        return any(word.startswith(prefixes) for word in self.words)


class Node(NamedTuple):
    """What one node of the cluster has."""

    gpus: int
    cores: int
    memory_mb: int


def nodes(options: SbatchOptions) -> list[Node]:
    """Return the nodes of the chosen partition, or else of the default one."""
    partition = options.placement.get("partition")
    command = ["sinfo", "--noheader", "--Node", "--format=%P|%G|%c|%m"]
    if partition:
        command.append(f"--partition={partition}")
    if "nodelist" in options.placement:
        command.append(f"--nodes={options.placement['nodelist']}")
    lines = [line.split("|") for line in _ask(*command).split()]
    found = []
    for name, gres, cores, memory_mb in lines:
        if partition or name.endswith("*"):
            counts = re.findall(rf"(?:^|,){re.escape(options.gres)}(?::[^:,(]+)?:(\d+)(?=[,(]|$)", gres)
            found.append(Node(sum(map(int, counts)), int(cores.rstrip("+")), int(memory_mb.rstrip("+"))))
    if not found or ("gres" in options.placement and not any(node.gpus for node in found)):
        asked = " ".join(f"--{name}={value}" for name, value in options.placement.items()) or "the default partition"
        raise InputError(f"Slurm has no node for {asked}. `sinfo -o '%P %G %N'` lists them; choose with --sbatch.")
    return found


def resources(gpus: int, among: Sequence[Node], options: SbatchOptions) -> list[str]:
    """Return the sbatch options for a job's part of a node, in proportion to its GPUs.

    Slurm's own default, often one core, would starve the server and the client.
    """
    cores = [_CORES_PER_GPU * max(1, gpus)]
    memories_mb = []
    for node in among:
        if node.gpus >= gpus:
            fraction = gpus / node.gpus if gpus else 1
            cores.append(max(1, int(node.cores * fraction)))
            memories_mb.append(max(1, int(_MEMORY_FRACTION * node.memory_mb * fraction)))
    words = []
    if gpus:
        words.append(f"--gres={options.gres}:{gpus}")
    if not options.sets("--cpus-per", "-c"):
        words.append(f"--cpus-per-task={min(cores)}")
    if not options.sets("--mem"):
        words.append(f"--mem={min(memories_mb)}M")
    return words


def submit(name: str, indices: Sequence[int], words: Sequence[str], command: Sequence[str]) -> str:
    """Submit an array of jobs with these indices and sbatch options, and return its id."""
    array = ["--parsable", f"--job-name={name}", f"--array={','.join(map(str, indices))}", "--nodes=1", "--ntasks=1"]
    return _ask("sbatch", *array, *words, f"--wrap=exec {shlex.join(command)}").strip().partition(";")[0]


class Job(NamedTuple):
    """One job as squeue lists it."""

    id: str
    state: str
    place: str  # its node, or why it waits

    @property
    def ended(self) -> bool:
        """Whether it is over, for whatever reason."""
        return self.state in _ENDED


def jobs(name: str) -> dict[int, Job]:
    """Return the jobs of this name, by their index in the array. Slurm forgets a job some minutes after its end."""
    listed = _ask("squeue", "--noheader", "--all", "--array", "--states=all", f"--name={name}", "--format=%K|%i|%T|%R")
    found = {}
    for line in listed.splitlines():
        index, *fields = line.split("|", 3)
        if index.isdecimal():
            found[int(index)] = Job(*fields)
    return found


def cancel(name: str) -> None:
    """Cancel all jobs of this name."""
    _ask("scancel", f"--name={name}")
