"""constraints.txt installs on every system, from wheels. These tests ask the package index."""

import pytest

from scripts.pin import CONSTRAINTS, SYSTEMS, UnresolvedError, pins, resolve


@pytest.mark.parametrize(
    ("name", "python"), [(name, v) for name, system in SYSTEMS.items() for v in system.pythons]
)
def test_every_package_is_pinned_to_a_version_with_a_wheel(name, python):
    installed = resolve(SYSTEMS[name], python, "--constraints", CONSTRAINTS)
    pinned = pins(CONSTRAINTS.read_text(encoding="utf-8"), SYSTEMS[name])
    assert "psychopy" in installed
    assert not installed.items() - pinned.items(), "Run `make constraints`."


def test_a_pin_that_would_need_a_compiler_is_noticed(tmp_path):
    linux = pins(CONSTRAINTS.read_text(encoding="utf-8"), SYSTEMS["Linux"])
    (tmp_path / "pins.txt").write_text(f"psychopy=={linux['psychopy']}\npsychtoolbox==3.0.19.14")
    with pytest.raises(UnresolvedError, match="psychtoolbox"):
        resolve(SYSTEMS["Apple silicon"], "3.11.5", "--constraints", tmp_path / "pins.txt")
