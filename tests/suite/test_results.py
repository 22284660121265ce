import csv
import signal
from html.parser import HTMLParser
from math import inf, isnan, sqrt

import numpy as np
import pytest
from scipy.stats import ttest_rel

from bench.suite.records import Record
from bench.suite.reporting import plots
from bench.suite.reporting.report import write_report
from bench.suite.reporting.results import Results
from bench.suite.reporting.tables import first_place, ranking_table

SETTINGS = {"budget": 100, "timeout": 1, "threads": 1, "versions": {}, "method": "m"}
SETTINGS |= {"line_search": None, "stop": "precision"}


def record(evaluations, loss, goal=0.0, outcome="stopped", message="", local_minimum=None):
    """A run that fell from 1 to `loss` at that evaluation."""
    trace = [(1, 0, 0.0, 1.0), (evaluations, evaluations // 2, evaluations / 1000, loss)]
    fields = {"start": 1.0, "goal": goal, "floor": goal, "loss": loss, "trace": trace}
    fields |= {"evaluations": evaluations, "iterations": evaluations // 2}
    return Record(SETTINGS, outcome, message, local_minimum=local_minimum, **fields)


def results_of(*rows, solvers=("a", "b"), baseline=None):
    cases = [(f"p{index}", 0) for index in range(len(rows))]
    return Results(cases, list(solvers), [r for row in rows for r in row], 1e-7, baseline)


def test_stopping_early_is_not_a_win():
    results = results_of([record(10, 1e-9), record(40, 1e-12)], [record(2, 1e-3), record(20, 1e-8)])
    assert results.costs("evaluations").tolist() == [[10, 40], [inf, 20]]
    assert results.performance_ratios("iterations").tolist() == [[1, 4], [inf, 1]]
    leader, other = results.ranking
    assert (leader.solver, leader.solved, leader.digits) == ("b", 2, pytest.approx(10))
    assert other.score == pytest.approx(sqrt(10 * 200 / (40 * 20)))
    assert other.evaluations == pytest.approx(1 / 4)


def test_an_unknown_minimum_is_the_lowest_found():
    results = results_of([record(5, -2.9, goal=None), record(50, -3.0, goal=None)])
    assert [run.solved for run in results.runs] == [False, True]


def test_an_error_forfeits_and_a_timeout_keeps_what_was_reached():
    results = results_of([record(5, 0.0, outcome="error"), record(5, 0.0, outcome="timeout")])
    assert [run.solved for run in results.runs] == [False, True]
    assert [standing.failures for standing in results.ranking] == [1, 1]


def elsewhere(evaluations):
    return record(evaluations, 0.5, local_minimum=0.5)


def test_each_unsolved_run_has_its_reason():
    infeasible = Record(SETTINGS, "stopped", "", start=1.0, constraints=2)
    records = {
        "solved": record(9, 0.0),
        "other minimum": record(9, 0.5 + 1e-9, local_minimum=0.5),
        "stopped short": record(9, 0.5 + 1e-6, local_minimum=0.5),
        "infeasible": infeasible,
        "out of budget": record(9, 0.5, outcome="budget"),
        "out of time": record(9, 0.5, outcome="timeout"),
        "error": record(9, 0.5, outcome="error"),
    }
    results = results_of(records.values(), solvers=records)
    assert [run.verdict for run in results.runs] == list(records)


@pytest.mark.parametrize(("start", "minimum"), [(-3.0, 2.0), (2.0, 2.0), (0.0, -1e-15)])
def test_an_infeasible_start_may_have_any_loss(start, minimum):
    records = [record(9, minimum + excess, goal=None) for excess in (0, 1e-9, 1e-5)]
    for one in records:
        one.start, one.constraints, one.trace = start, 1, one.trace[1:]
    assert [run.solved for run in results_of(records, solvers="abc").runs] == [True, True, False]


def test_a_near_miss_of_the_right_minimum_is_not_another_minimum():
    results = results_of([record(9, 0.0), record(9, 1.5e-7, local_minimum=0.9e-7)])
    assert results.runs[1].verdict == "stopped short"


@pytest.mark.parametrize("evaluations", [2, 90])
def test_another_minimum_neither_costs_nor_gains(evaluations):
    rows = [[record(10, 0.0), record(20, 0.0)], [record(30, 0.0), record(60, 0.0)]]
    leader, other = results_of(*rows, [elsewhere(evaluations), record(7, 0.0)]).ranking
    assert (leader.solver, leader.solved, leader.verdicts["other minimum"]) == ("a", 2, 1)
    assert other.score == pytest.approx(2)
    assert results_of(*rows, [record(evaluations, 0.5), record(7, 0.0)]).ranking[0].solver == "b"


def test_missing_an_easy_case_does_not_make_a_solver_look_slow():
    easy = [record(2, 0.0), elsewhere(2), record(6, 0.0)]
    hard = [record(30, 0.0), record(60, 0.0), record(90, 0.0)]
    ranking = results_of(easy, hard, solvers="abc").ranking
    assert [standing.score for standing in ranking] == pytest.approx([1, 2, 3])


def test_a_solver_that_always_ends_elsewhere_has_no_score_and_comes_last():
    first, last = results_of([elsewhere(2), record(50, 0.0)]).ranking
    assert (first.solver, first.score, first.ranks) == ("b", 1, (1, 1))
    assert isnan(last.score) and last.ranks == (2, 2)


def test_the_intervals_are_those_of_a_paired_t_test():
    a, b = [20, 24, 19, 40, 33, 21], [30, 35, 40, 45, 50, 55]
    rows = [[record(x, 0.0), record(y, 0.0)] for x, y in zip(a, b, strict=True)]
    other = results_of(*rows).ranking[1]
    expected = np.exp(ttest_rel(np.log(b), np.log(a)).confidence_interval())
    assert other.score_interval == pytest.approx(expected)
    assert other.interval == pytest.approx(expected)


def test_more_seeds_that_agree_do_not_narrow_an_interval():
    def interval(seeds):
        cases = [(problem, seed) for problem in "pqr" for seed in range(seeds)]
        costs = [cost for b in (30, 50, 90) for cost in (20, b) * seeds]
        results = Results(cases, ["a", "b"], [record(cost, 0.0) for cost in costs], 1e-7)
        return results.ranking[1].score_interval

    assert interval(5) == pytest.approx(interval(1))


def test_ties_are_shown_as_ties():
    costs = [(20, 23, 60, 60), (25, 21, 70, 70), (30, 33, 95, 95), (12, 12, 40, 40)]
    results = results_of(*([record(cost, 0.0) for cost in row] for row in costs), solvers="abcd")
    assert ranking_table(results)["Rank"] == ["1–2", "1–2", "3–4", "3–4"]
    assert first_place(results) == "Tied for first place: a, b."


def test_an_erratic_solver_is_not_placed_ahead_of_a_better_score():
    costs = [(20, 30, 5), (20, 31, 99), (20, 29, 99)]
    results = results_of(*([record(cost, 0.0) for cost in row] for row in costs), solvers="abc")
    assert results.ranking[2].score_interval[0] < 1
    assert ranking_table(results)["Rank"] == ["1–2", "2–3", "2–3"]


def test_one_case_is_too_few_for_an_interval():
    results = results_of([record(10, 0.0), record(11, 0.0)])
    assert "Score interval" not in ranking_table(results)
    assert "too few cases" in first_place(results)


def test_curves_differ_without_colour():
    names = [f"s{index}" for index in range(30)]
    results = results_of([record(10, 0.0)] * len(names), solvers=names)
    figure = plots.data_profile(results)
    lines, marks = figure.axes[0].lines[::2], figure.axes[0].lines[1::2]
    shapes = [(mark.get_marker(), mark.get_markerfacecolor() == "white") for mark in marks]
    assert len(set(shapes[:24])) == 24
    assert len({line.get_linestyle() for line in lines}) > 1
    assert [key.get_marker() for key in figure.legends[0].legend_handles] == [s[0] for s in shapes]


def test_profiles_step_at_the_costs():
    results = results_of([record(10, 0.0), record(40, 0.0)], [record(2, 0.5), record(20, 0.0)])
    a, b = plots.performance_profile(results, "evaluations").axes[0].lines[::2]
    assert a.get_ydata()[-1] == 0.5
    assert b.get_xydata()[[2, 4]].tolist() == [[1, 0.5], [4, 1]]
    _, b = plots.data_profile(results).axes[0].lines[::2]
    assert b.get_xydata()[[2, 4]].tolist() == [[20, 0.5], [40, 1]]


def test_curves_show_the_median_and_the_spread():
    records = [record(10, loss) for loss in (1e-2, 1e-9, 1e-4)]
    (figure,) = plots.convergence(Results([("p", s) for s in range(3)], ["a"], records, 1e-7))
    (axes,) = figure.axes
    assert axes.lines[0].get_ydata()[[0, -1]] == pytest.approx([0, -4])
    assert axes.collections[0].get_paths()[0].vertices[:, 1].min() == pytest.approx(-9)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_names_stay_text_in_a_report_that_needs_no_other_file(tmp_path):
    names = ["<script>alert(1)</script>", '=1+1,"$\\bad$"', "_方法 {{ 7 * 7 }}"]
    killed = Record(SETTINGS, "timeout", "<iframe>", traceback="<video>")
    records = [record(9, 0.0), record(5, 0.0), killed]
    write_report(Results([("@<video> $^$", 0)], names, records, 1e-7), tmp_path)

    page = Page((tmp_path / "report.html").read_text("utf-8"))
    assert not {"script", "iframe", "video"} & set(page.tags)
    assert [text for text in page.texts if text in names][:2] == [names[1], names[0]]
    assert names[2] in page.texts
    assert page.tags.index("table") < page.tags.index("img")
    assert len(page.links) > 5 and all(link.startswith(("data:", "#")) for link in page.links)
    with (tmp_path / "results.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["solver"] for row in rows] == [names[0], "'" + names[1], names[2]]
    assert rows[0]["problem"] == "'@<video> $^$"
    assert [row["evaluations_to_solve"] for row in rows] == ["9", "5", ""]
    assert len(list((tmp_path / "figures").glob("*.pdf"))) == 5


@pytest.mark.parametrize("room", [100, 10_000, 80_000])
def test_a_full_disk_leaves_every_earlier_file_whole(room, tmp_path):
    """The sizes make the CSV, a figure and the page the first to fail."""
    resource = pytest.importorskip("resource")
    results = results_of([record(9, 0.0), record(5, 0.0)])
    write_report(results, tmp_path)
    sizes = {path: path.stat().st_size for path in tmp_path.rglob("*.*")}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN  # So the write raises.
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write_report(results, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.stat().st_size for path in sizes} == sizes
