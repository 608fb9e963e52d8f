"""One Windows computer serves all these tests. It is built from nothing, and set up in stages."""

import pytest

from tests.lab.desktop import x_server
from tests.windows.lab import WindowsDesktop
from tests.windows.wine import Wine


@pytest.fixture(scope="session")
def computer(tmp_path_factory):
    with x_server() as display:
        wine = Wine(tmp_path_factory.mktemp("windows"), display)
        try:
            wine.build()
            yield wine
        finally:
            wine.switch_off()
            wine.remove()


@pytest.fixture(scope="session")
def lab_setup(computer):
    """The launcher's first start, on a computer with only Python: its output, and what it left."""
    computer.unpack("lab")
    code, output = computer.run("cmd", "/c", "run-session.bat", "--help")
    assert code == 0, output
    return output, {path.name for path in computer.packages.iterdir()}


@pytest.fixture
def wine(computer, lab_setup):
    """A test that fails leaves no program running for the next."""
    yield computer
    computer.switch_off()


@pytest.fixture
def desktop(wine):
    return WindowsDesktop(wine)
