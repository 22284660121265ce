import csv
from html.parser import HTMLParser
from math import inf, sqrt

import pytest

from bench.suite.records import Record
from bench.suite.reporting import plots
from bench.suite.reporting.report import write_report
from bench.suite.reporting.results import Results

SETTINGS = {"budget": 100, "timeout": 1, "threads": 1, "versions": {}, "method": "m"}
SETTINGS |= {"line_search": None, "stop": "precision"}


def record(evaluations, loss, goal=0.0, outcome="stopped", message=""):
    """A run that fell from 1 to `loss` at that evaluation."""
    trace = [(1, 0, 0.0, 1.0), (evaluations, evaluations // 2, evaluations / 1000, loss)]
    fields = {"start": 1.0, "goal": goal, "floor": goal, "loss": loss, "trace": trace}
    return Record(SETTINGS, outcome, message, evaluations=evaluations, **fields)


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


def test_the_interval_brackets_the_ratio():
    rows = [[record(20, 0.0), record(cost, 0.0)] for cost in (30, 35, 40, 45, 50, 55)]
    other = results_of(*rows, baseline="a").ranking[1]
    assert 1.5 < other.interval[0] < other.evaluations < other.interval[1] < 2.75


def test_profiles_step_at_the_costs():
    results = results_of([record(10, 0.0), record(40, 0.0)], [record(2, 0.5), record(20, 0.0)])
    a, b = plots.performance_profile(results, "evaluations").axes[0].lines
    assert a.get_ydata()[-1] == 0.5
    assert b.get_xydata()[1:3].tolist() == [[1, 0.5], [4, 1]]
    _, b = plots.data_profile(results).axes[0].lines
    assert b.get_xydata()[1:3].tolist() == [[20, 0.5], [40, 1]]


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
    killed = Record(SETTINGS, "timeout", "<iframe>")
    records = [record(9, 0.0), record(5, 0.0), killed]
    write_report(Results([("@<video> $^$", 0)], names, records, 1e-7), tmp_path)

    page = Page((tmp_path / "report.html").read_text("utf-8"))
    assert not {"script", "iframe", "video"} & set(page.tags)
    assert [text for text in page.texts if text in names][:2] == [names[1], names[0]]
    assert names[2] in page.texts
    assert page.tags.index("table") < page.tags.index("img")
    assert len(page.links) > 5 and all(link.startswith("data:") for link in page.links)
    with (tmp_path / "results.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["solver"] for row in rows] == [names[0], "'" + names[1], names[2]]
    assert rows[0]["problem"] == "'@<video> $^$"
    assert [row["evaluations_to_solve"] for row in rows] == ["9", "5", ""]
    assert len(list((tmp_path / "figures").glob("*.pdf"))) == 5
