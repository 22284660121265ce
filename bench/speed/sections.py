"""The sections of `qnopt speed`. Run as a program, this prints one of them."""

import importlib
import signal
import sys
from pathlib import Path
from typing import NamedTuple

from bench.messages import describe
from bench.speed.rows import HEADER
from qnopt.extras import how_to_install

NOT_MEASURED = 3  # The exit status of a section that has said why it could not run.

# Without these settings of glibc's, JAX and PyTorch lose up to half their speed on large batches to
# page faults.
_KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**32 - 1),
    "MALLOC_ARENA_MAX": "1",
}


class Section(NamedTuple):
    title: str
    module: str
    function: str = "measure"  # It takes whether the run is quick, and yields rows.
    environment: dict[str, str] = {}


SECTIONS = {
    "startup": Section("A new process", "startup"),
    "calls": Section("Whole calls", "calls"),
    "growth": Section("Each feature at ten times its usual size", "growth"),
    "iterations": Section("Dense iterations", "iterations", "measure_dense"),
    "lbfgs": Section("L-BFGS iterations", "iterations", "measure_lbfgs"),
    "lbfgs-huge": Section("L-BFGS on ten million variables", "iterations", "measure_lbfgs_huge"),
    "constraints": Section("General constraints", "constraints"),
    "losses": Section("PDE losses", "losses", environment=_KEEP_FREED_MEMORY),
    "adapters": Section(
        "The cost of the PyTorch and JAX adapters", "adapters", environment=_KEEP_FREED_MEMORY
    ),
    "torch-lbfgs": Section("L-BFGS through PyTorch", "torch_lbfgs"),
    "torch-training": Section("Training in PyTorch", "training", "measure_torch"),
    "jax-training": Section("Training in JAX", "training", "measure_jax"),
    "wide": Section("Wide networks in PyTorch", "wide_networks", environment=_KEEP_FREED_MEMORY),
    "wide-million": Section(
        "Networks of a million weights", "wide_networks", "measure_million", _KEEP_FREED_MEMORY
    ),
    "widths": Section("The default store at each width", "subspace", "measure_widths"),
    "cheap": Section("Large, cheap objectives", "subspace", "measure_cheap"),
    "cheap-million": Section(
        "Cheap objectives of a million variables", "subspace", "measure_cheap_million"
    ),
    "subspace": Section("Subspace iterations", "subspace", "measure_iteration"),
    "headline": Section("The rogue-wave paper's network", "subspace", "measure_headline"),
    "cutest": Section("Evaluations on CUTEst", "evaluations", "measure_cutest"),
    "cutest-more": Section("Evaluations on more of CUTEst", "evaluations", "measure_more_cutest"),
    "cutest-unseen": Section(
        "Evaluations on CUTEst problems that chose no constant",
        "evaluations",
        "measure_unseen_cutest",
    ),
    "cutest-constrained": Section(
        "Evaluations on CUTEst, with constraints", "evaluations", "measure_constrained"
    ),
    "nist": Section("Evaluations on NIST's fits", "evaluations", "measure_nist"),
}


def _print_section(name: str, argument: str) -> int:
    section = SECTIONS[name]
    try:
        module = importlib.import_module(f"bench.speed.{section.module}")
        given = Path(argument) if name == "nist" else argument == "quick"
        print(HEADER, flush=True)
        for row in getattr(module, section.function)(given):
            print(row.markdown(), flush=True)
    except ModuleNotFoundError as error:
        advice = f". {how_to_install('peers')}" if error.name else ""  # Our own errors have theirs.
        print(f"\nNot measured: {error}{advice}")
    except (ValueError, OSError, MemoryError) as error:
        print(f"\nNot measured: {describe(error)}")
    else:
        return 0
    return NOT_MEASURED


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # The parent reports a Ctrl-C.
    sys.exit(_print_section(*sys.argv[1:]))
