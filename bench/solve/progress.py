"""A bar on a terminal, and ten lines anywhere else."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from problems.training.front import Row


@contextmanager
def progress(console: Console, folder: Path, total: int) -> Iterator[Callable[[Row], None]]:
    errors = Console(stderr=True, highlight=False, markup=False)
    columns = BarColumn(20), TextColumn("{task.description}", markup=False), TimeRemainingColumn()
    bar = Progress(*columns, console=errors, refresh_per_second=5, transient=True)
    task, tenths = bar.add_task("", total=total), -1

    def show(row: Row) -> None:
        nonlocal tenths
        step = int(row["step"])
        if tenths < 0:
            if step:
                console.print(f"Found this run in {folder}, at step {step:,}.")
            if errors.is_terminal:
                bar.start()
        bar.update(task, completed=step, description=_line(row, total))
        if tenths < (tenths := 10 * step // max(total, 1)) and not errors.is_terminal:
            errors.print(_line(row, total))

    try:
        yield show
    finally:
        if errors.is_terminal:
            bar.stop()


def _line(row: Row, total: int) -> str:
    errors = [value for name, value in row.items() if name.startswith("error ")]
    step = f"{row['step']:{len(f'{total:,}')},.0f}/{total:,}"
    line = f"{step} {row['seconds']:4.0f} s  loss {row['loss']:.1e}"
    if row["horizon"] < 1:
        return f"{line}  {row['horizon']:.0%} of the time span"
    return line + (f"  error {max(errors):.1e}" if errors else "")
