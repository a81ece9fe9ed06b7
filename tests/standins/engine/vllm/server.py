"""STANDIN_FAULTS maps a regular expression on the command to a fault. STANDIN_JOURNAL gets a line for each event."""

import json
import os
import random
import re
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

DEATHS = {
    "oom": "torch.OutOfMemoryError: CUDA out of memory in <b>/home/someone/model.py</b>",
    "compiler": "RuntimeError: Could not find nvcc and default cuda_home='/usr/local/cuda' doesn't exist",
    "disk": "OSError: [Errno 28] No space left on device",
}


def note(**event):
    with Path(os.environ["STANDIN_JOURNAL"]).open("a") as journal:
        journal.write(json.dumps(event) + "\n")


def die(line):
    print(f"(EngineCore pid=1) ERROR 01-01 00:00:00 [core.py:1] {line}")
    print("(APIServer pid=1) RuntimeError: Engine core initialization failed. See root cause above.", flush=True)
    os._exit(1)


def speeds(command):
    """Plausibly spread, and close together for configurations that differ little, as real ones are."""
    model, noise = random.Random(command.split()[0].split("/")[1][:11].lower()), random.Random(command).uniform
    small = 1.4 if re.search("FP4|nt4|INT4|w4a16", command) else 1.2 if "FP8" in command else 1
    many, one = model.uniform(1200, 4500) * small, model.uniform(50, 150) * small
    many *= 2.1 if "data-parallel" in command else 1.8 if "-parallel" in command else 1
    one *= 1.3 if "tensor-parallel" in command else 1
    if "speculative" in command:
        many, one = (many * 0.4, one * 4) if "dflash" in command else (many * 0.8, one * 1.9)
    return {"many": many * noise(0.98, 1.02), "one": one * noise(0.98, 1.02)}


def serve(arguments):
    command = re.sub(r" --(port|revision) \S+", "", " ".join(arguments))
    faults = json.loads(os.environ.get("STANDIN_FAULTS", "{}"))
    fault = next((fault for pattern, fault in faults.items() if re.search(pattern, command)), None)
    worker = subprocess.Popen(["sleep", "300"], start_new_session=True)  # outlives us, as EngineCore does
    gpus = os.environ["CUDA_VISIBLE_DEVICES"]
    note(event="start", command=command, gpus=gpus, pids=[os.getpid(), worker.pid], p2p=os.getenv("NCCL_P2P_DISABLE"))
    print(f"INFO 01-01 00:00:00 [a.py:1] token {os.getenv('HF_TOKEN')} on {os.uname().nodename} in {Path.cwd()}")
    print("INFO 01-01 00:00:00 [a.py:1] GPU KV cache size: 1,234,567 tokens", flush=True)
    if "--mistyped" in arguments:
        print("vllm: error: unrecognized arguments: --mistyped")
        sys.exit(2)
    if fault in DEATHS:
        die(DEATHS[fault])
    if fault == "silent-start":
        time.sleep(300)

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def reply(self, text):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(text.encode())

        def do_GET(self):
            self.reply('vllm:generation_tokens_total{engine="0"} 7.0\n')

        def do_POST(self):
            load = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/v1/completions":
                if fault == "first-request":
                    die("AssertionError: the first request")
                return self.reply(json.dumps({"usage": {"completion_tokens": 2}}))
            note(event="load", **load)
            hit = (
                load["random_output_len"] > 8 and load["max_concurrency"] > 4
            )  # the concurrent decode, not its warm-up
            if hit and fault == "dies-midway":
                die("RuntimeError: the engine died")
            if hit and fault == "hangs-midway":
                time.sleep(300)
            return self.reply(json.dumps(speeds(command) | {"lost": 0.25 * (hit and fault == "drops")}))

    ThreadingHTTPServer(("127.0.0.1", int(arguments[arguments.index("--port") + 1])), Handler).serve_forever()
