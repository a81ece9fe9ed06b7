"""Sends no load: it asks the stand-in server how fast it would be, and writes a result in the real client's form."""

import json
import math
import random
import time
from pathlib import Path
from urllib.request import urlopen


def add_cli_args(parser):
    for name in ("num-prompts", "max-concurrency", "seed"):
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--random-input-len", dest="input_len", type=int, default=40)
    parser.add_argument("--random-output-len", "--custom-output-len", dest="output_len", type=int, required=True)
    for name in ("base-url", "backend", "model", "tokenizer", "dataset-name", "temperature", "result-filename"):
        parser.add_argument(f"--{name}", required=True)
    for name in ("ready-check-timeout-sec", "dataset-path"):
        parser.add_argument(f"--{name}")
    for name in ("ignore-eos", "disable-tqdm", "save-result", "save-detailed", "trust-remote-code"):
        parser.add_argument(f"--{name}", action="store_true")


def main(args):
    n, given, wanted = args.num_prompts, args.input_len, args.output_len
    try:
        reply = json.load(urlopen(f"{args.base_url}/load", json.dumps(vars(args)).encode()))
        lengths = [wanted] * n
    except OSError:  # like the real client, this one calls a broken stream a success
        reply, lengths = {"many": 1, "one": 1, "lost": 0, "fault": None}, [wanted // 2] * n
    lost, fault, began = reply["lost"], reply["fault"], time.perf_counter()
    decode = min(reply["many"], reply["one"] * args.max_concurrency)
    duration = n * (given / (5 * reply["many"]) + wanted / decode) * random.Random(args.seed).uniform(0.98, 1.02)
    if fault == "real-time":
        time.sleep(duration := 1.5)
    at_once = 2 if fault == "few-at-once" else args.max_concurrency
    wave = duration / math.ceil(n / at_once)
    first = 0.99 * wave if wanted == 1 else wave / 10
    result = {
        "duration": duration,
        "completed": n - lost,
        "start_times": [began + i // at_once * wave for i in range(n)],
        "input_lens": [given] * n,
        "output_lens": [0] * lost + lengths[lost:],
        "ttfts": [0.0] * lost + [first] * (n - lost),
        "itls": [[]] * lost + [[0.99 * wave - first] * (wanted > 1)] * (n - lost),
        "errors": ["Traceback:\nServerDisconnectedError: Server disconnected\n"] * lost + [""] * (n - lost),
    }
    Path(args.result_filename).write_text(json.dumps(result))
