import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import joblib
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from zoo import people, xgb

import boxwood as bw

FRAME, LABELS = people()
FRAME = FRAME.astype({"job": "category"})
MODEL = xgb(enable_categorical=True, n_estimators=10).fit(FRAME, LABELS)
VERIFY = "verify model.json rows.csv --label outcome --epsilon 1 --free owner"
STALLING = '''
import os, time
from boxwood.backends.box import BoxBackend

class Stalling(BoxBackend):
    """Under STALL it is slow, and never answers its tenth query."""

    calls = 0

    def solve(self, query, deadline):
        self.calls += 1
        time.sleep(("STALL" in os.environ) * (600 if self.calls == 10 else 0.1))
        return super().solve(query, deadline)
'''


@pytest.fixture(autouse=True)
def files(boxwood):
    MODEL.save_model("model.json")
    FRAME.assign(outcome=LABELS)[:80].to_csv("rows.csv", index=False)


def read(path):
    return pd.read_csv(path).drop(columns="seconds")


def stalling_environment():
    return os.environ | {"STALL": "1", "PYTHONPATH": os.pathsep.join(sys.path)}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize(
    ("command", "stop"), [(VERIFY, "SIGINT"), (VERIFY, "SIGKILL"), ("attack model.json rows.csv", "SIGTERM")]
)
def test_a_stopped_run_resumes_to_the_same_results(boxwood, command, stop, tmp_path, monkeypatch):
    Path("stalling.py").write_text(STALLING)
    monkeypatch.syspath_prepend(tmp_path)
    words = [*command.split(), "--backend", "stalling:Stalling", "--out"]
    unbroken = boxwood(*words, "whole.csv")
    environment = stalling_environment()
    with subprocess.Popen(
        [sys.executable, "-m", "boxwood", *words, "cut.csv"],
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        wait_until(lambda: Path("cut.csv").exists() and Path("cut.csv").read_text().count("\n") > 1)
        process.send_signal(getattr(signal, stop))
        message = process.communicate()[1]
    assert stop == "SIGKILL" or ("--resume" in message and "Traceback" not in message)
    assert 0 < len(read("cut.csv")) < 80
    kept = pd.read_csv("cut.csv").set_index("row").seconds[:1]
    with open("cut.csv.journal", "a") as journal:
        journal.write('{"rows": [7')  # as a kill in the middle of a write leaves it
    assert "--resume" in boxwood(*words, "cut.csv").stderr
    assert boxwood(*words, "cut.csv", "--resume").returncode == unbroken.returncode
    pd.testing.assert_frame_equal(read("cut.csv"), read("whole.csv"))
    assert pd.read_csv("cut.csv").seconds[kept.index].tolist() == kept.tolist()


@pytest.mark.parametrize(
    ("change", "more", "named"),
    [
        (
            lambda: xgb(enable_categorical=True).fit(FRAME, LABELS).save_model("model.json"),
            [],
            "the model file",
        ),
        (lambda: FRAME.assign(outcome=0).to_csv("rows.csv", index=False), [], "the data file"),
        (lambda: None, ["--integer", "age"], "--integer"),
        (lambda: Path("results.csv.journal").write_text('{"format": 2}\n'), [], "upgrade"),
        (lambda: Path("results.csv.journal").unlink(), [], "missing or damaged"),
    ],
)
def test_resume_refuses_another_run(boxwood, change, more, named):
    boxwood(*VERIFY.split(), "--out", "results.csv")
    before = Path("results.csv").read_bytes()
    change()
    finished = boxwood(*VERIFY.split(), *more, "--out", "results.csv", "--resume")
    assert finished.returncode == 2 and named in finished.stderr
    assert Path("results.csv").read_bytes() == before


def test_a_run_stored_in_format_1_resumes(boxwood):
    shutil.copytree(Path(__file__).with_name("format_1"), ".", dirs_exist_ok=True)
    stored = pd.read_csv("results.csv")
    words = "verify model.json rows.csv --label outcome --epsilon 1 --out"
    assert boxwood(*words.split(), "results.csv", "--resume").returncode == 1
    boxwood(*words.split(), "fresh.csv")
    resumed = pd.read_csv("results.csv")
    assert resumed.verdict.tolist() == pd.read_csv("fresh.csv").verdict.tolist()
    pd.testing.assert_frame_equal(resumed.iloc[stored.row].reset_index(drop=True), stored, check_dtype=False)


@pytest.mark.skipif(sys.platform == "win32", reason="makes symbolic links")
def test_only_one_run_writes_to_a_file(boxwood, tmp_path, monkeypatch):
    Path("stalling.py").write_text(STALLING)
    monkeypatch.syspath_prepend(tmp_path)
    Path("link.csv").symlink_to("results.csv")
    Path("here").symlink_to(".")
    words = [*VERIFY.split(), "--backend", "stalling:Stalling", "--out"]
    command = [sys.executable, "-m", "boxwood", *words, "results.csv", "--overwrite"]
    environment = stalling_environment()
    runs = [subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    try:
        wait_until(lambda: any(run.poll() is not None for run in runs) and Path("results.csv").exists())
        (refused,) = (run for run in runs if run.poll() is not None)
        assert refused.returncode == 2 and "another run" in refused.stderr.read()
        for name in ("results.csv", tmp_path / "results.csv", "link.csv", "here/results.csv"):
            for more in ([], ["--overwrite"], ["--resume"]):
                finished = boxwood(*words, name, *more)
                assert finished.returncode == 2 and "another run" in finished.stderr
    finally:
        for run in runs:
            run.kill()
            run.communicate()
    assert boxwood(*words, "results.csv", "--resume").returncode == 1
    assert len(read("results.csv")) == 80
    assert not list(Path().glob(".*.lock"))


@pytest.mark.parametrize("is_old", [True, False])
def test_an_old_journal_with_free_columns_is_not_trusted(boxwood, is_old):
    words = [*VERIFY.split(), "--out", "results.csv"]
    boxwood(*words)
    expected, journal = read("results.csv"), Path("results.csv.journal")
    first, rest = journal.read_text().split("\n", 1)
    header = {name: value for name, value in json.loads(first).items() if name != "revision" or not is_old}
    journal.write_text(json.dumps(header) + "\n" + rest.replace('"violated"', '"verified"'))
    assert ("done again" in boxwood(*words, "--resume").stderr) == is_old
    assert read("results.csv").equals(expected) == is_old
    assert "done again" not in boxwood(*words, "--resume").stderr


def test_a_journal_that_two_runs_wrote_is_refused(boxwood):
    shutil.copytree(Path(__file__).with_name("format_1"), ".", dirs_exist_ok=True)
    journal, before = Path("results.csv.journal"), Path("results.csv").read_bytes()
    lines = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join([*lines, lines[1]]))
    words = "verify model.json rows.csv --label outcome --epsilon 1 --out results.csv --resume"
    finished = boxwood(*words.split())
    assert finished.returncode == 2 and "a row occurs twice" in finished.stderr
    assert Path("results.csv").read_bytes() == before


def test_the_bar_counts_verdicts(boxwood):
    finished = boxwood(*VERIFY.split(), "--progress", "--out", "results.csv")
    counts = read("results.csv").verdict.value_counts()
    assert f"{counts['verified']} verified, {counts['violated']} violated" in " ".join(
        finished.stderr.split()
    )
    assert "verified" not in boxwood(*VERIFY.split()).stderr


def test_a_cluster_gives_the_same_verdicts_though_a_worker_is_killed(boxwood):
    class Slow:
        """Records its process each time that it is unpickled, and each time that it is asked."""

        name, folder = "slow", Path.cwd()

        def __init__(self):
            self.box = bw.backends.get_backend("box")

        def __setstate__(self, state):
            vars(self).update(state)
            self.note("arrived")

        def note(self, what):
            with open(self.folder / what, "a") as file:
                file.write(f"{os.getpid()}\n")

        def accepts(self, query):
            return True

        def solve(self, query, deadline):
            self.note("asked")
            time.sleep(0.02)
            return self.box.solve(query, deadline)

    def kill_a_busy_worker():
        wait_until(lambda: Path("asked").exists() and len(Path("asked").read_text().split()) > 10)
        psutil.Process(int(Path("asked").read_text().split()[0])).kill()

    expected, model = bw.verify(MODEL, FRAME, epsilon=1), bw.load_model("model.json")
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        killer = threading.Thread(target=kill_a_busy_worker)
        with Client(cluster), joblib.parallel_config(backend="dask"):
            killer.start()
            result = bw.verify(model, FRAME, epsilon=1, backend=Slow())
        killer.join()
        assert (
            boxwood(
                *VERIFY.split(), "--scheduler", cluster.scheduler_address, "--out", "there.csv"
            ).returncode
            == 1
        )
    assert result.verdicts.tolist() == expected.verdicts.tolist()
    workers, arrivals = (Path(name).read_text().split() for name in ("asked", "arrived"))
    assert len(set(workers)) > 1 and str(os.getpid()) not in workers
    # Not once a block. If the kill takes the only copy that the scheduler knows of, Dask makes the job
    # again, perhaps on a worker that has just received it, and may then move it to another.
    assert all(1 <= arrivals.count(worker) <= 3 for worker in workers)
    boxwood(*VERIFY.split(), "--out", "here.csv")
    pd.testing.assert_frame_equal(read("there.csv"), read("here.csv"))
