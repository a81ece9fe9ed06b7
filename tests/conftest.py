import os
import secrets

import fakes
import pytest
from fakes.hub import Hub
from hypothesis import settings
from support import ROOT, Node

import inferbook
from inferbook import sweep
from inferbook.engines.vllm.engine import DEFAULT_VERSION

settings.register_profile("quick", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def tools(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    fakes.build_libraries(folder)
    fakes.build_wheels(folder, DEFAULT_VERSION)
    fakes.install_inspect(folder / "cache")
    fakes.install_micromamba(folder / "bin")
    (folder / "index").mkdir()
    return folder


@pytest.fixture
def node(tmp_path, tools):
    """A new project on a machine with two fake cards, where all that inferbook reaches is ours."""
    hub = Hub()
    for name in ("state", "t"):
        (tmp_path / name).mkdir()
    mine = ("HF_", "INFERBOOK_", "CUDA_", "PIP_", "UV_", "VLLM_", "NCCL_", "MAKE", "MAX_JOBS", "OMP_", "OPENBLAS_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(mine)} | {
        "LD_LIBRARY_PATH": str(tools),
        "PYTHONPATH": str(fakes.HERE / "host"),
        "CUDA_HOME": str(fakes.HERE / "cuda"),
        "CXX": "true",
        "PATH": f"{fakes.HERE / 'cuda/bin'}:{tools / 'bin'}:{os.environ['PATH']}",
        "FAKE_GPUS": "BB",
        "FAKE_STATE": str(tmp_path / "state"),
        "TMPDIR": str(tmp_path / "t"),
        "FAKE_SERIAL": secrets.token_hex(4),
        "INFERBOOK_LOCK_DIR": str(tmp_path / "locks"),
        "FAKE_JOURNAL": str(tmp_path / "journal"),
        "INFERBOOK_CACHE": str(tools / "cache"),
        "PIP_FIND_LINKS": str(tools),
        "PIP_INDEX_URL": (tools / "index").as_uri(),
        "UV_NO_CACHE": "1",
        "HF_ENDPOINT": hub.url,
        "HF_HOME": str(tmp_path / "hub"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "no_proxy": "127.0.0.1",
    }
    node = Node(tmp_path / "a project", env, hub)
    yield node
    for process in node.spawned:  # after a test that failed midway
        process.kill()
    hub.shutdown()
    hub.server_close()


@pytest.fixture(scope="module")
def shipped():
    """The results of all shipped experiments, without local runs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        return inferbook.run("experiments", measure=False)


@pytest.fixture
def study(node, monkeypatch):
    monkeypatch.chdir(node.root)
    return lambda file="experiments/x.yml": sweep.study(file, "results/local")
