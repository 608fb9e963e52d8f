"""A lab computer: the launcher, the dialog, and sessions in a real window with real key presses."""

import json
import shutil

from experiments.sessions import read_questionnaires, read_sessions
from tests.lab.participant import REPORT
from tests.windows.wine import windows_path


def results(folder):
    sidecar = json.loads(next(folder.glob("data/*.json")).read_text(encoding="utf-8"))
    trials = read_sessions(folder)
    assert trials["trial"].tolist() == list(range(1, 17)) and (trials["rt"] > 0).all()
    assert (trials["response"] == (trials["string"].str.len() % 2 == 0)).all()
    assert (sidecar["status"], sidecar["keyboard_backend"]) == ("complete", "ptb")
    assert not [*folder.rglob("*lock")]
    return trials, sidecar


def test_the_launcher_sets_itself_up_once_and_without_torch(wine, lab_setup):
    first, packages = lab_setup
    assert "Successfully installed rulecraft" in first and "--participant" in first
    assert "psychopy" in packages and "torch" not in packages
    code, second = wine.run("cmd", "/c", "run-session.bat", "--help")
    assert code == 0 and "Installing" not in second


def test_the_launcher_says_that_python_is_missing(wine, tmp_path):
    for name in ("make.bat", "run-session.bat"):
        shutil.copy(wine.project / name, tmp_path)
    code, output = wine.run("cmd", "/c", "run-session.bat", cwd=tmp_path, WINEPATH="C:\\absent")
    assert code == 1 and "needs Python 3.11" in output


def test_the_launchers_dialog_starts_a_pilot_session(wine, desktop):
    desktop.launch("cmd", "/c", "run-session.bat", "--grammar", "B", "--protocol", "pilot")
    desktop.focus_dialog("start a session")
    desktop.press([*"007", "enter"])
    assert desktop.answer(until=lambda screen: screen.kind == "debriefing"), desktop.output
    desktop.dismiss_until_exit()
    folder = wine.project / "data/sessions/lab"
    trials, _ = results(folder)
    assert set(trials["participant"]) == {"007"}
    assert read_questionnaires(folder)["answer"].tolist() == ["VX", "75", "VX", "75", REPORT]


def test_a_killed_session_resumes(wine, desktop, tmp_path):
    shown = []

    def sixth_string(screen):
        shown.extend([screen.string] * (screen.kind == "string"))
        return len(shown) == 6

    command = [wine.venv_python, r"experiments\run_agl.py", "--participant", "009"]
    command += ["--out", windows_path(tmp_path / "s")]
    desktop.launch(*command, "--grammar", "A", "--protocol", "pilot")
    assert desktop.answer(until=sixth_string), desktop.output
    wine.switch_off()
    desktop.launch(*command, "--resume")
    desktop.answer()
    assert desktop.process.returncode == 0, desktop.output
    trials, sidecar = results(tmp_path / "s")
    assert trials["string"].tolist()[:6] == shown
    assert trials["sitting"].tolist() == [1] * 5 + [2] * 11
    assert [stop["cause"] for stop in sidecar["interruptions"]] == ["crash"]
