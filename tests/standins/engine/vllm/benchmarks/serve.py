"""Sends no load: it asks the stand-in server how fast it would be, and writes a result in the real client's form."""

import json
import random
from pathlib import Path
from urllib.request import urlopen


def add_cli_args(parser):
    for name in ("random-input-len", "random-output-len", "num-prompts", "max-concurrency", "seed"):
        parser.add_argument(f"--{name}", type=int, required=True)
    for name in ("base-url", "backend", "model", "tokenizer", "dataset-name", "temperature", "result-filename"):
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--ready-check-timeout-sec")
    for name in ("ignore-eos", "disable-tqdm", "save-result", "save-detailed", "trust-remote-code"):
        parser.add_argument(f"--{name}", action="store_true")


def main(args):
    n, given, wanted = args.num_prompts, args.random_input_len, args.random_output_len
    try:
        speeds = json.load(urlopen(f"{args.base_url}/load", json.dumps(vars(args)).encode()))
        lengths = [wanted] * n
    except OSError:  # like the real client, this one calls a broken stream a success
        speeds, lengths = {"many": 1, "one": 1, "lost": 0}, [wanted // 2] * n
    lost = int(n * speeds["lost"])
    decode = min(speeds["many"], speeds["one"] * args.max_concurrency)
    duration = n * (given / (5 * speeds["many"]) + wanted / decode) * random.Random(args.seed).uniform(0.98, 1.02)
    result = {
        "duration": duration,
        "completed": n - lost,
        "start_times": [100.0 + i / n for i in range(n)],
        "input_lens": [given] * n,
        "output_lens": [0] * lost + lengths[lost:],
        "ttfts": [0.0] * lost + [0.05] * (n - lost),
        "itls": [[]] * lost + [[(wanted - 1) / speeds["one"]]] * (n - lost),
        "errors": ["Traceback:\nServerDisconnectedError: Server disconnected\n"] * lost + [""] * (n - lost),
    }
    Path(args.result_filename).write_text(json.dumps(result))
