"""`qnopt speed`: run the sections, each of which prints a Markdown table."""

import argparse
import importlib
import os
import subprocess
import sys
import time
from pathlib import Path

from bench.machine import hardware, versions
from bench.messages import describe_exit
from bench.speed.sections import NOT_MEASURED, SECTIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--only",
        nargs="+",
        type=str.lower,
        choices=SECTIONS,
        metavar="SECTION",
        help=f"the sections to run, of {', '.join(SECTIONS)} (default: all)",
    )
    parser.add_argument("--quick", action="store_true", help="a few small cases of each section")
    parser.add_argument("--nist", type=Path, metavar="DIR", help="a folder of NIST's .dat files")
    parser.add_argument(
        "--picture", type=Path, metavar="PNG", help="only draw the rogue wave's error against time"
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.picture:
        importlib.import_module("bench.speed.picture").draw(arguments.picture, arguments.quick)
        return 0
    names = arguments.only or [name for name in SECTIONS if name != "nist" or arguments.nist]
    if "nist" in names and not arguments.nist:
        raise ValueError("the nist section needs --nist, a folder of NIST's .dat files")
    print("; ".join(f"{key} {value}" for key, value in (hardware() | versions()).items()))
    measured = [_run_section(name, arguments) for name in names]
    return 0 if all(measured) else 1


def _run_section(name: str, arguments: argparse.Namespace) -> bool:
    """In a process of its own, so that no section inherits another's thread pools."""
    section = SECTIONS[name]
    print(f"\n### {section.title}\n", flush=True)
    size = "quick" if arguments.quick else "full"
    argument = arguments.nist if name == "nist" else size
    began = time.perf_counter()
    status = subprocess.call(
        [sys.executable, "-m", "bench.speed.sections", name, argument],
        env=os.environ | section.environment,
    )
    if status not in (0, NOT_MEASURED):
        print(f"Not finished. {describe_exit(status)}", flush=True)
    print(f"\nThe section {name} took {time.perf_counter() - began:.0f} s.", file=sys.stderr)
    return status == 0
