"""The command's options, and its steps in order."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import Any

from rich.console import Console

import problems
from bench.reproduce import paper
from bench.solve import folder as folders
from bench.solve import report
from bench.solve.progress import progress
from problems.training import AnotherRun, recipe
from problems.training.front import Run
from qnopt import METHODS

PRESETS = {"headline": paper.HEADLINE | paper.OUR_HEADLINE, "paper": paper.HEADLINE | paper.RECIPE}
_PROBLEM_OPTIONS = {
    "layers": (int, "hidden layers"),
    "width": (int, "neurons in each hidden layer"),
    "points": (int, "points inside the domain"),
    "initial_points": (int, "points at the first time"),
    "boundary_points": (int, "points on all other faces together"),
    "seed": (int, "for the first weights and all points"),
    "activation": (str, "tanh or sine"),
    "conditions": (str, "mixed: exact periodicity and penalties; penalty; trial: all exact"),
    "slopes": (bool, "the IPINN: a trained slope for each neuron, and slope recovery"),
    "slope_weight": (float, "the weight of slope recovery"),
}
_RECIPE_OPTIONS = {
    "method": (str, ", ".join(METHODS)),
    "iterations": (int, "quasi-Newton iterations"),
    "evaluations": (int, "stop sooner, after this many losses and gradients"),
    "adam": (int, "Adam steps to make first"),
    "adam_rate": (float, "Adam's learning rate"),
    "balance": (bool, "free the fields and the terms of the loss of their units"),
    "march": (bool, "begin with the early times, where the terms are balanced"),
    "redraw": (int, "draw the points on a fixed clock, not as needed; 0 keeps them fixed"),
    "focus": (float, "the share of redrawn points that follow the misfits"),
    "doubling": (int, "steps in which the redrawn points double in number, up to 16 times"),
    "line_search": (str, "strong-wolfe, wolfe or exact"),
    "memory": (int, "pairs of vectors kept by l-ssbroyden and l-bfgs"),
    "tolerance": (float, "success needs an estimated relative error below this"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Run the same command again to go on after an interruption."
    parser.add_argument("equation", help=f"{', '.join(problems.NAMES)}, or a .py file of your own")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="default: results/NAME, then results/NAME-2, ..."
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="delete the run in --out and start afresh"
    )
    parser.add_argument(
        "--preset",
        type=str.lower,
        choices=PRESETS,
        help="the rogue-wave paper's 8×40 network and points, with our recipe or with the paper's",
    )
    parser.add_argument("--no-figures", action="store_true", help="draw nothing")
    for title, options in ("network and points", _PROBLEM_OPTIONS), ("training", _RECIPE_OPTIONS):
        group = parser.add_argument_group(title, "Defaults depend on the equation.")
        for name, (kind, meaning) in options.items():
            how: dict[str, Any] = {
                "type": kind,
                "metavar": {int: "N", float: "X"}.get(kind, "NAME"),
            }
            how = {"action": argparse.BooleanOptionalAction} if kind is bool else how
            group.add_argument("--" + name.replace("_", "-"), help=meaning, **how)


def run(arguments: argparse.Namespace) -> int:
    """The exit status is 0 if the equation was solved, and 1 if the run ended otherwise."""
    if arguments.overwrite and not arguments.out:
        raise ValueError("--overwrite needs --out, to name the folder whose run is to be deleted")
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    chosen = PRESETS.get(arguments.preset, {}) | given
    problem = problems.get(
        arguments.equation, **{f.name: chosen.get(f.name) for f in fields(problems.Settings)}
    )
    settings = {name: chosen.get(name) for name in recipe.NAMES}
    recipe.read(problem, settings)  # Bad settings are refused before any folder is made.

    for folder in folders.candidates(arguments.out, problem.name):
        try:
            with folders.claimed(folder, arguments.overwrite):
                run = Run(problem, settings, folder / folders.CHECKPOINT, arguments.overwrite)
                if arguments.overwrite:  # Only now, when nothing can refuse the new run.
                    folders.clear(folder)
                return _solve(problem, run, folder, not arguments.no_figures)
        except AnotherRun as error:
            if arguments.out:
                advice = "Give another --out, or --overwrite once that run is over and not wanted."
                raise ValueError(f"{error}. {advice}") from error
    raise AssertionError("the default folders never run out")


def _solve(problem: problems.Problem, run: Run, folder: Path, draw: bool) -> int:
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    report.introduce(console, problem, run.recipe)
    checkpoint = folder / folders.CHECKPOINT
    try:
        with progress(console, folder, run.recipe.adam + run.recipe.iterations) as show:
            result = run.finish(show)
    except KeyboardInterrupt:
        if checkpoint.exists():
            console.print(f"The run is saved in {folder}. The same command goes on from there.")
        raise
    summary = report.summary(problem, result)
    folders.write(folder, problem, result, summary)
    report.conclude(console, problem, summary)
    if draw:
        folders.draw(folder, problem, result)
    console.print(f"The results are in {folder}: {', '.join(folders.contents(folder))}")
    return 0 if result.success else 1
