"""The Mac's launcher is a shell script, so it runs here too. tests/windows has the others."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAUNCHER = "run-session.command"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")


@pytest.fixture
def project(tmp_path):
    """The launcher, with a pip and a session that only say how they were called."""
    folder = tmp_path / "Zoë's study (1)"
    for name in (LAUNCHER, "scripts/make.py", "pyproject.toml", "constraints.txt"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    (folder / "experiments").mkdir()
    (folder / "experiments/run_agl.py").write_text("import sys; print('SESSION', sys.argv[1:])")
    (folder / "pip.py").write_text("import sys; print('PIP', *sys.argv[1:])")
    venv.create(folder / ".venv", symlinks=True)
    (folder / ".venv/bin/pip").touch()
    return folder


def launch(project, *options, **env):
    """As the Finder does: directly, and from another folder."""
    command = [project / LAUNCHER, *options]
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    done = subprocess.run(command, cwd=project.parent, env=os.environ | env, timeout=300, **pipes)
    return done.returncode, done.stdout


@posix
def test_it_installs_the_lab_extra_once_and_again_when_the_pins_change(project):
    install = "PIP install -c constraints.txt -e .[lab]\n"
    code, output = launch(project, "--out", "my data")
    assert code == 0 and install in output and "SESSION ['--out', 'my data']" in output
    assert install not in launch(project)[1]
    os.utime(project / ".venv/has-lab", (0, 0))
    assert install in launch(project)[1]


@posix
def test_a_failed_installation_starts_nothing_and_is_tried_again(project):
    (project / "pip.py").write_text("raise SystemExit('no network')")
    for _ in range(2):
        code, output = launch(project)
        assert code == 1 and "no network" in output and "SESSION" not in output


@posix
def test_a_missing_python_and_a_copied_venv_are_explained(project, tmp_path):
    (project / ".venv/bin/python").unlink()
    (project / ".venv/bin/python").write_text("from another computer")
    (programs := tmp_path / "programs").mkdir()
    (programs / "dirname").symlink_to(shutil.which("dirname"))
    code, output = launch(project, PATH=str(programs))
    assert code == 1 and "needs Python 3.11 or 3.12" in output
    (programs / "python3.12").symlink_to(Path(sys.executable).resolve())
    code, output = launch(project, PATH=str(programs))
    assert code == 1 and "Delete that folder" in output


@pytest.mark.parametrize("name", ["make.bat", "run-session.bat"])
def test_batch_files_have_the_line_endings_that_cmd_needs(name):
    text = (ROOT / name).read_bytes()
    assert text.count(b"\r\n") == text.count(b"\n") > 0
