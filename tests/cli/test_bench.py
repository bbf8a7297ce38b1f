import csv
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from swarm.errors import SwarmError
from swarm.lab import BrokenInvariant
from swarm.lab.bench.sweeps import Sweep
from swarm.lab.bench.trials import Trial, TrialResult
from swarm.lab.synthetic.spec import WebSpec
from tests.support.commands import ended, started

WEB = "pages=40,hosts=10,starts=1,size=100,links=20"


def test_a_sweep_gives_json_csv_a_report_and_its_plots(command):
    code, out, _ = command(
        *("bench", "--modes", "firewall, Adaptive", "--agents", "2", "--synthetic", WEB),
        *("--network", "healthy", "--network", "starved,bandwidth=10,until=8", "--jobs", "1"),
        *("--json", "--csv", "rows.csv", "--html", "report.html", "--plots", "plots"),
    )
    firewall, _, healthy, starved = rows = json.loads(out)
    assert code == 0
    assert firewall["coverage"] == firewall["distinct"] / firewall["reachable"] < 1
    assert (healthy["coverage"], healthy["overlap"], healthy["switches"]) == (1, 1, 0)
    assert healthy["overhead"] == healthy["sent"] / healthy["fetches"] > 0
    assert starved["switches"] and healthy["seconds_to_99"] < starved["seconds_to_99"] < 8
    saved = list(csv.DictReader(Path("rows.csv").read_text().splitlines()))
    assert saved == [{k: "" if v is None else str(v) for k, v in row.items()} for row in rows]
    page = Path("report.html").read_text()
    assert page.count("<figure") == 3 and '<td class="number">1.000</td>' in page
    assert [path.name[:12] for path in sorted(Path("plots").iterdir())] == [
        *("1-measures-b", "2-coverage-o", "3-each-pairs")
    ]


def test_real_processes_fetch_each_page_once(command):
    words = "bench", "--real", "--modes", "adaptive", "--agents", "2", "--keys", "url"
    code, out, _ = command(*words, "--synthetic", WEB)
    caption, _, row, *_ = out.splitlines()
    assert code == 0 and caption.startswith("Real processes") and "key url" in caption
    assert row.split()[:4] == ["adaptive", "2", "1.000", "1.000"] and float(row.split()[4]) > 0


def test_real_processes_count_a_visit_that_finds_no_change(command):
    words = "bench --real --modes exchange --agents 1 --synthetic pages=2,robots=0,changing=1"
    again = "--continuous on --min-interval 1 --max-interval 1 --max-pages 0,3 --json"
    none, twice = json.loads(command(*words.split(), *again.split())[1])
    assert (none["fetches"], twice["distinct"], twice["fetches"]) == (0, 2, 3)


@pytest.mark.parametrize(("fault", "kept"), [(BrokenInvariant, ["1", "3"]), (SwarmError, ["1"])])
def test_a_trial_that_fails_costs_no_other_its_row(command, monkeypatch, fault, kept):
    def run(trial, folder, sound=Trial.run):
        if trial.agents == 2:
            raise fault("a bad thing")
        return sound(trial, folder)

    monkeypatch.setattr(Trial, "run", run)
    monkeypatch.setattr("swarm.lab.bench.sweeps.open_workers", ThreadPoolExecutor)
    words = "bench", "--modes", "exchange", "--synthetic", "pages=5", "--jobs", 1, "--csv", "a.csv"
    code, out, err = command(*words, "--agents", "1,2,3")
    assert code == 1 and "a bad thing" in err and f"only {len(kept)} of 3 trials" in out
    code, out, err = command(*words, "--agents", 2)
    assert (code, out) == (1, "") and "a bad thing" in err
    assert [row["agents"] for row in csv.DictReader(Path("a.csv").read_text().splitlines())] == kept


def test_the_cache_saves_overhead(tmp_path):
    chosen = {"mode": ["exchange"], "agents": [2], "cache": [True, False], "delay": [0.3]}
    trials = Sweep(WebSpec.parse(WEB), chosen).trials
    on, off = (trial.run(tmp_path / str(trial.cache)).row for trial in trials)
    assert on["overhead"] < off["overhead"] and on["coverage"] == off["coverage"] == 1


@pytest.mark.parametrize(("times", "middle"), [([1, None, 5], 5), ([None, None, 5], None)])
def test_a_coverage_that_never_came_is_the_longest_time(times, middle):
    done = {seed: TrialResult({"time": time}, [], {}) for seed, time in enumerate(times)}
    sweep = Sweep(WebSpec(), {"mode": ["firewall"], "agents": [2], "seed": range(3)}, done=done)
    assert sweep.medians() == [{"time": middle}]


def test_an_interrupted_sweep_keeps_its_results_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with started("bench", "--seeds", "0-99", "--synthetic", WEB, "--jobs", 1, "--json") as process:
        assert process.stderr.readline() == "1/1200 trials\n"
        os.killpg(process.pid, signal.SIGINT)
        out, _ = ended(process, 130)
    assert 1 <= len(json.loads(out)) < 1200
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--modes exchnage", "--modes is one of"),
        ("--agents 0", "--agents must be"),
        ("--agents 2,x", "whole number"),
        ("--seeds 5-1", "0-4"),
        ("--seeds 0-9999", "120,000 trials"),
        ("--cache maybe", "on, off"),
        ("--network bandwith=10", "did you mean bandwidth"),
        ("--network loss=2", "from 0 to 1"),
        ("--network loss=0.1 --real", "only the simulator"),
        ("--network latency=200", "are seconds"),
        ("--start 1", "--graph FILE"),
        ("--graph a.csv --synthetic tree", "either tree or"),
        ("--graph a.csv --csv ./a.csv", "different files"),
        ("--html .", "is a folder"),
    ],
)
def test_a_mistake_is_refused_before_any_trial(command, words, message):
    code, out, err = command("bench", *words.split())
    assert (code, out, err.count("\n")) == (2, "", 1) and message in err
