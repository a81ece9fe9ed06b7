"""A server that already runs, on a machine that has cards of its own."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import ONE, cell, figures, text_of

from inferbook import report
from inferbook.book import run_pages
from inferbook.store.folder import Store


class Handler(BaseHTTPRequestHandler):
    """Another engine: it has no metrics and no version."""

    def log_message(self, *_):
        pass

    def reply(self, body):
        self.send_response(200 if body else 404)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        self.server.keys.add(self.headers["Authorization"])
        self.reply({"data": self.server.models} if self.path == "/v1/models" else None)

    def do_POST(self):
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/load":
            self.server.seeds.append(sent["seed"])
        alive = len(self.server.seeds) < self.server.dies_at
        self.reply(alive and {"usage": {"completion_tokens": 2}, "many": 900, "one": 100, "lost": 0, "fault": None})


@pytest.fixture
def server(node):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.models, server.keys, server.seeds, server.dies_at = [{"id": "org/a"}], set(), [], 99
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        node.write(workloads=ONE, matrix=[{"layout": ["1gpu", "tp2"]}])
        yield server
        server.shutdown()


def test_nothing_of_this_machine_is_credited_to_it(node, server, study):
    node.env |= {"INFERBOOK_API_KEY": "the-key", "OPENAI_API_KEY": "another"}
    node.set(compute_pid=4242)  # as if it ran on these cards, which must not hold the run up
    [run] = json.loads(node.run("--url", server.url, "--json").stdout)
    assert (run["status"], run["power_w"], [doubt["name"] for doubt in run["doubts"]]) == ("ok", None, ["unchecked"])
    assert server.keys == {"Bearer the-key"}
    store = Store(node.root / "results/local")
    stored = "".join(path.read_text() for path in store.path.rglob("*.json"))
    assert [word for word in ("Fake", "the-key", str(server.server_port)) if word in stored] == []
    assert not list(store.path.rglob("readings*"))
    [row] = figures(study()).itertuples()
    assert figures(study())["gpus"].isna().all()
    assert (row.unstated, row.rankable) == ("quantization, parallelism, speculative decoding", False)
    assert "unknown hardware, an engine of unknown version" in text_of(report.basis(study()))
    assert "not measured" in text_of(report.matrix(study()))

    assert "already stored" in node.run("--url", server.url).stderr
    node.run("--url", server.url, "--fresh")
    assert server.seeds[1] != server.seeds[3]  # it may still hold the first visit's prompts
    node.run("--url", server.url, "--only", "tp2", "--name", "pod")
    assert figures(study()).dropna(subset="gpus").set_index("label")["gpus"].to_dict() == {"BF16 TP2, as stated": 2}
    node.cli("compare", "pod,tp2", run["configuration"], code=3)

    run_pages.write(study(), pages := node.root / "pages")
    shown = "".join(path.read_text() for path in pages.iterdir())
    assert [word for word in ("Fake", "the-key", server.url, "8 of 8") if word in shown] == ["8 of 8"]
    assert not cell(study(), "overview", "choices")


def test_its_runs_have_a_setup_only_if_the_user_stated_its_configuration(node, server):
    node.run("--url", server.url)
    node.run("--url", server.url, "--only", "tp2")
    unstated, stated = Store(node.root / "results/local").runs()
    assert unstated.setup is None
    assert (stated.setup.model, stated.setup.layout) == ("a", "tp2")


def test_when_it_goes_away_the_rest_stays_missing(node, server):
    node.write(workloads=ONE, repeats=3)
    server.dies_at = 3
    assert "run the same command to resume" in node.run("--url", server.url, code=1).stderr
    assert [run["status"] for run in node.runs()] == ["ok", "failed"]


@pytest.mark.parametrize(
    ("models", "words", "message"),
    [
        ([{"id": "org/a"}, {"id": "lora"}], [], "Choose one with --served-model"),
        ([{"id": "/models/x.gguf"}], [], "give --tokenizer"),
        ([{"id": "org/b"}], ["--only", "tp2"], "the server's model is org/b"),
        ([{"id": "org/a", "max_model_len": 4096}], ["--only", "tp2"], "max-model-len is 4096"),
        ([{"id": "org/a", "max_model_len": 8}], [], "too long for the server's context"),
        ([{"id": "org/a"}], ["--only", "a"], "one configuration, and 2 match"),
    ],
)
def test_what_does_not_fit_the_server_is_refused(node, server, models, words, message):
    server.models = models
    assert message in node.run("--url", server.url, *words, code=2).stderr
    assert server.seeds == []
