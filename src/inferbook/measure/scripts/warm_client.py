"""Run by the engine's Python: `vllm bench serve`, imported once and forked for each job.

The arguments are a folder and the tokenizer. A job is the file job.json in the folder, {"arguments", "log"}; the answer
is the file `exit`.
"""

import contextlib
import functools
import gc
import json
import os
import sys
import time
import traceback
from pathlib import Path
from typing import Any

from vllm.benchmarks import serve
from vllm.benchmarks.serve import add_cli_args, main
from vllm.utils.argparse_utils import FlexibleArgumentParser


def read_usage_from_any_chunk() -> None:
    """llama.cpp reports usage beside its last choice. The client would miss that, and count the text's tokens anew."""
    from vllm.benchmarks.lib import endpoint_request_func as requests

    on_chunk = requests._update_server_metrics

    def with_usage(output: Any, data: dict[str, Any]) -> None:
        on_chunk(output, data)
        if data.get("choices") and (usage := data.get("usage")):
            output.output_tokens = usage.get("completion_tokens") or 0
            output.prompt_len = usage.get("prompt_tokens") or output.prompt_len

    requests._update_server_metrics = with_usage


def work(parser: FlexibleArgumentParser, arguments: list[str], log: str) -> int:
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(output, 1)
    os.dup2(output, 2)
    try:
        main(parser.parse_args(arguments))
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
    return 0


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    parser = FlexibleArgumentParser()
    add_cli_args(parser)
    with contextlib.suppress(Exception):  # then each job loads it, and reports what is wrong
        serve.get_tokenizer = functools.cache(serve.get_tokenizer)
        serve.get_tokenizer(sys.argv[2], tokenizer_mode="auto", trust_remote_code=False)
    with contextlib.suppress(ImportError, AttributeError):  # a vLLM of the user's own
        read_usage_from_any_chunk()
    gc.freeze()  # or each fork would walk, and so copy, all that was imported
    while True:
        if not (folder / "job.json").exists():
            time.sleep(0.02)
            continue
        job = json.loads((folder / "job.json").read_text())
        (folder / "job.json").unlink()
        if (child := os.fork()) == 0:
            os._exit(work(parser, **job))
        (folder / "exit.draft").write_text(str(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])))
        (folder / "exit.draft").rename(folder / "exit")
