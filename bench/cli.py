"""The `qnopt` command.

Each subcommand is a module with `add_arguments(parser)` and `run(arguments) -> exit status`.
"""

import argparse
import importlib
import sys
from collections.abc import Sequence

from bench.messages import describe

COMMANDS = {
    "solve": ("bench.solve", "solve a PDE with a small network"),
    "bench": ("bench.suite.command", "compare optimizer variants"),
    "reproduce": ("bench.reproduce.command", "regenerate the rogue-wave paper's results"),
    "speed": ("bench.speed.command", "time qnopt beside its peers"),
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="qnopt", description="Quasi-Newton optimization.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (module_name, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:  # The others' imports would only delay the start.
            module = importlib.import_module(module_name)
            module.add_arguments(command)
    arguments = parser.parse_args(words)
    try:
        return module.run(arguments)
    except (ValueError, OSError, MemoryError, ModuleNotFoundError) as error:
        print(f"qnopt {arguments.command}: {describe(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"qnopt {arguments.command}: interrupted", file=sys.stderr)
        return 130
