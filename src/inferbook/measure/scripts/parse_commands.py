"""Run by the engine's Python. Reads a JSON list of `vllm serve` commands; prints its parser's complaint about each."""

import contextlib
import io
import json
import sys

from vllm import platforms
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.utils.argparse_utils import FlexibleArgumentParser


def complaint(parser: FlexibleArgumentParser, command: list[str]) -> str | None:
    printed = io.StringIO()
    try:
        with contextlib.redirect_stderr(printed):
            ServeSubcommand().validate(parser.parse_args(command[1:]))
    except SystemExit:
        return printed.getvalue().rpartition("error: ")[2].strip()
    except (TypeError, ValueError) as error:
        return str(error)
    return None


if __name__ == "__main__":
    if platforms.current_platform.is_unspecified():
        from vllm.platforms.cpu import CpuPlatform

        platforms.current_platform = CpuPlatform()
    parser = FlexibleArgumentParser()
    ServeSubcommand().subparser_init(parser.add_subparsers(dest="subparser"))
    print(json.dumps([complaint(parser, command) for command in json.load(sys.stdin)]))
