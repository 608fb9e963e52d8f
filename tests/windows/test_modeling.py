"""An analyst's computer: make.bat, the main job with two workers, and what a kill leaves."""

import pandas as pd
import pytest

from tests.windows.wine import PATIENCE, windows_path

HOLD = """
import sys
from pathlib import Path
from experiments.common.ownership import InUseError, sole_writer

try:
    with sole_writer(Path(sys.argv[1])):
        print("held", flush=True)
        input()
except InUseError as error:
    sys.exit(str(error))
"""
# Each job shows that its worker is busy, and the second ends the parent as Task Manager would.
ORPHANS = """
import multiprocessing, os, signal, sys, time
from pathlib import Path
from modeling.runs._workers import run_jobs

def job():
    folder = Path(sys.argv[1])
    (folder / f"{os.getpid()}.busy").touch()
    if len([*folder.glob("*.busy")]) == 2:
        os.kill(multiprocessing.parent_process().pid, signal.SIGTERM)
    time.sleep(10_000)

if __name__ == "__main__":
    [*run_jobs([job, job], 2)]
"""


@pytest.fixture(scope="module", autouse=True)
def wheels(computer, lab_setup):
    computer.unpack("modeling", "lab", "notebooks", "dev")


def test_make_demo_names_the_learner_with_two_workers(wine):
    code, output = wine.run("cmd", "/c", "make.bat", "demo", "--workers", "2")
    assert code == 0, output
    verdict = "On grammars A, B, CF and CS, the fragment learner explains the participants best."
    run = wine.project / "data/runs/simulated"
    assert verdict in output
    assert "fragment" in (run / "report/report.html").read_text(encoding="utf-8")
    assert pd.read_csv(run / "evidence.csv").groupby(["grammar", "participant"]).ngroups == 60
    assert not [*run.rglob(".*")], "a lock or a scratch file was left"


def test_make_test_runs_tests_and_passes_on_their_failure(wine):
    files = [r"tests\test_stored_files.py", r"tests\experiments\test_sessions.py"]
    code, output = wine.run("cmd", "/c", "make.bat", "test", *files)
    assert code == 0 and " passed" in output, output
    assert wine.run("cmd", "/c", "make.bat", "test", "--no-such-option")[0] == 4


def test_a_folder_has_one_writer_and_a_kill_frees_it(wine, tmp_path):
    (tmp_path / "hold.py").write_text(HOLD)
    (run := tmp_path / "run").mkdir()
    command = [wine.venv_python, windows_path(tmp_path / "hold.py"), windows_path(run)]
    assert wine.start(*command).stdout.readline().strip() == b"held"
    code, output = wine.run(*command)
    assert code == 1 and "in use by another run" in output
    wine.switch_off()
    assert wine.run(*command) == (0, "held\r\n")
    assert not [*run.iterdir()]


def test_workers_end_with_a_killed_parent(wine, tmp_path):
    (tmp_path / "orphans.py").write_text(ORPHANS)
    parent = wine.start(wine.venv_python, *map(windows_path, [tmp_path / "orphans.py", tmp_path]))
    output = parent.communicate(timeout=PATIENCE)[
        0
    ]  # The workers share the pipe, and hold it open.
    assert len([*tmp_path.glob("*.busy")]) == 2, output
