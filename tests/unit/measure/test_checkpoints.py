from pathlib import Path

import pytest
from huggingface_hub import constants

from inferbook.errors import EnvironmentFault
from inferbook.runtime import checkpoints
from inferbook.spec.configuration import Checkpoint
from inferbook.store.folder import Store


def test_only_the_files_that_vllm_reads_are_downloaded(node):
    node.write()
    node.run()
    assert sorted(node.hub.downloads) == ["org/a/config.json", "org/a/model.safetensors"]


def test_a_checkpoint_stays_at_the_commit_of_its_first_use(node):
    node.write()
    first = node.hub.commit("org/a")
    node.run()
    node.hub.generation += 1
    assert "0 new runs" in node.run().stdout
    assert f"--revision {first}" in node.run("--dry-run").stdout


def test_a_cached_checkpoint_is_measured_without_a_network(node):
    node.write()
    node.run()
    node.env["HF_HUB_OFFLINE"] = "1"
    assert "5 new runs" in node.run("--fresh").stdout


def test_a_local_checkpoint_is_keyed_by_content_not_path(node):
    def measure(folder):
        node.write(models={"a": {"architecture": "dense", "checkpoints": {"bf16": f"./{folder}/m"}}})
        return node.run().stdout

    (node.root / "experiments/one/m").mkdir(parents=True)
    (node.root / "experiments/one/m/model.safetensors").write_text("before")
    assert "5 new runs" in measure("one")
    (node.root / "experiments/one").rename(node.root / "experiments/two")
    assert "0 new runs" in measure("two")
    (node.root / "experiments/two/m/model.safetensors").write_text("tuned!")
    assert "5 new runs" in measure("two")


@pytest.fixture
def small_disk(node, monkeypatch):
    """Room for two of the hub's checkpoints."""
    cache = Path(node.env["HF_HOME"], "hub")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(checkpoints, "_listing", lambda _: {"model.safetensors": 1000})
    room = checkpoints.RESERVE_BYTES + 2500
    monkeypatch.setattr(checkpoints, "free_bytes", lambda: room - 1000 * len(list(cache.glob("models--*"))))
    return cache


@pytest.mark.slow
def test_eviction_takes_only_our_own_downloads_and_no_more_than_needed(node, small_disk):
    node.write("users")
    node.run("--results", "elsewhere")  # to the next sweep, this download is the user's
    node.write("users", "old", "new")
    node.run()
    ours = checkpoints.Checkpoints(Store(node.root / "results/local"))
    with pytest.raises(EnvironmentFault, match="--evict"):
        ours.fetch(Checkpoint("org/next", "c" * 40), True, print)

    def left():
        return sorted(path.name.removeprefix("models--org--") for path in small_disk.glob("models--*"))

    ours.evict(100, keep=[], say=print)
    assert left() == ["new", "users"]
    ours.evict(10**6, keep=["org/new"], say=print)
    assert left() == ["new", "users"]
    ours.evict(10**6, keep=[], say=print)
    assert left() == ["users"]


@pytest.mark.parametrize(("flags", "left"), [((), ["models--org--a"]), (("--evict",), [])])
def test_a_sweep_short_of_disk_warns_and_evicts_only_on_request(node, flags, left):
    node.write("a", "huge")
    log = node.run(*flags, code=1).stderr
    assert "too little for all checkpoints" in log
    assert "not measured: org/huge needs" in log
    assert [path.name for path in Path(node.env["HF_HOME"], "hub").glob("models--*")] == left
    assert len(node.runs()) == 5
