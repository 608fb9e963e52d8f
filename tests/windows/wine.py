"""A Windows computer, as near as Wine comes: Windows Python, Windows wheels and cmd.exe."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import rattler

ROOT = Path(__file__).parents[2]
STAND_INS = Path(__file__).with_name("stand_ins")
COMPILER = "x86_64-w64-mingw32-gcc"
PATIENCE = 900
# Microsoft's own C runtime, which numpy needs; and no debugger or installer that waits for a click.
DLLS = "ucrtbase,mscms=n,b;winedbg.exe,winemenubuilder.exe,mscoree,mshtml=d"


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def copy_project(folder):
    """What a user downloads, with any changes that are not committed yet."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)


class Wine:
    def __init__(self, folder, display):
        self.python, self.prefix = folder / "python", folder / "prefix"
        self.project = folder / "Zoë's study (1)"
        self.venv_python = windows_path(self.project / ".venv/Scripts/python.exe")
        self.packages = self.project / ".venv/Lib/site-packages"
        # Without PYTHONUTF8, files and pipes are in cp1252, as on most Windows computers.
        ours = ("PYTHON", "PYTEST", "OMP_", "VIRTUAL_ENV")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        self.env |= {
            "DISPLAY": display,
            "LC_ALL": "C.UTF-8",
            "WINEPREFIX": str(self.prefix),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": DLLS,
            "WINEPATH": ";".join(map(windows_path, [self.python, self.python / "Library/bin"])),
            "PYTHONPATH": windows_path(STAND_INS),
            "KMP_AFFINITY": "disabled",  # Wine lacks the call by which OpenMP counts cores.
        }

    def build(self):
        """A new computer, with Python and a copy of the project, and nothing installed."""
        if missing := [name for name in ("wine", COMPILER) if not shutil.which(name)]:
            raise RuntimeError(f"{missing[0]} is missing. Run: sudo make platform-packages")
        asyncio.run(self._install_python())
        self._host("wineboot", "--init")
        # Wine 8 calls itself Windows 7, but its pipes treat an empty message as Windows 8's do.
        # Python goes by the name, and its pool of workers then waits for ever for such a message.
        self._host("wine", "winecfg", "-v", "win10")
        for source in STAND_INS.glob("*.c"):
            dll = self.prefix / f"drive_c/windows/system32/{source.stem}.dll"
            self._host(COMPILER, "-shared", "-o", dll, source, "-ladvapi32")
        copy_project(self.project)

    async def _install_python(self):
        records = await rattler.solve(
            ["conda-forge"],
            ["python 3.11.*", "ucrt ==10.0.26100.0"],
            platforms=["win-64", "noarch"],
        )
        platform = rattler.Subdir("win-64")
        await rattler.install(records, self.python, platform=platform, show_progress=False)

    def unpack(self, *extras):
        """Put Windows wheels into .venv from outside. pip, slow under Wine, then checks them."""
        self._host(
            *(sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable),
            *("--python-platform", "x86_64-pc-windows-msvc", "--python-version", "3.11.9"),
            *("--target", self.packages),
            *(f"--extra={extra}" for extra in extras),
            *("-r", ROOT / "pyproject.toml", "-c", ROOT / "constraints.txt"),
        )

    def _host(self, *command):
        # Not pipes: Wine's background programs would inherit them, and keep them open.
        quiet = dict(stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        subprocess.run(command, env=self.env, check=True, timeout=PATIENCE, **quiet)

    def start(self, *command, cwd=None, **env):
        """Windows Python starts under Wine only if all three streams are pipes."""
        return subprocess.Popen(
            ["wine", *map(str, command)],
            cwd=cwd or self.project,
            env=self.env | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
        )

    def run(self, *command, **options):
        """The exit code and the output. Enter is pressed once, for a script that pauses."""
        process = self.start(*command, **options)
        try:
            output = process.communicate(b"\r\n", timeout=PATIENCE)[0]
        except subprocess.TimeoutExpired as error:
            raise AssertionError(f"{command} hung after: {error.output}") from None
        output = output.decode("cp1252", "replace")
        assert "Traceback" not in output, output
        return process.returncode, output

    def switch_off(self):
        """End every program of this Wine, and of no other."""
        subprocess.run(["wineserver", "--kill"], env=self.env, timeout=PATIENCE)
        subprocess.run(["wineserver", "--wait"], env=self.env, timeout=PATIENCE)

    def remove(self):
        """pytest keeps its last three folders, and these are several GB."""
        for folder in (self.python, self.prefix, self.project / ".venv"):
            shutil.rmtree(folder, ignore_errors=True)
