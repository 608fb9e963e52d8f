"""Numbers as people and spreadsheets write them."""

import math
from pathlib import Path

import numpy as np
import pytest

from experiments import InputError, InputWarning
from experiments.common.numbers import parse_count, read_numbers
from experiments.sessions import read_sessions


def read(cells):
    return read_numbers(Path("t.csv"), "y", dict(enumerate(cells, 2))).tolist()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("1.375|0.5|640", [1.375, 0.5, 640]),
        ("1,375|0,5|640", [1.375, 0.5, 640]),
        ("1,375|2,125|3", [1.375, 2.125, 3]),
        ("0.5|0,25", [0.5, 0.25]),
        ("1,375.5|2.125,5|3\u00a0125|4'125.5", [1375.5, 2125.5, 3125, 4125.5]),
        ("−2.5|–1|+.5|3.|2,5E-2", [-2.5, -1, 0.5, 3, 0.025]),
        ("40%|12,5 %|0", [0.4, 0.125, 0]),
        ("0.8125|14.375|2.0625", [0.8125, 14.375, 2.0625]),
        ("NA||None|2", [math.nan] * 3 + [2]),
    ],
)
def test_a_clear_column_is_read(cells, values):
    assert read(cells.split("|")) == pytest.approx(values, nan_ok=True)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ("640,5|1.375", "row 3, column y: '1.375' may .* '640,5' in row 2"),
        ("640.5|1,375", "row 3, column y: '1,375' may .* '640.5' in row 2"),
        ("640|1.375", "row 3.*thousands"),
        ("64|1.375", "row 3.*thousands"),
        ("0.5|640,5|1.375", "row 4.*thousands"),
        ("0.8125|14.375", "row 3, column y: '14.375' seems to have lost .* '0.8125' in row 2"),
        ("0,8125|14,375", "row 3.*lost its decimal mark"),
        ("0.8125|1.5|14375", "row 4.*lost its decimal mark"),
        ("0.812|1437", "row 3.*lost its decimal mark"),
        ("0.4|40%", "row 3, column y: .*like '0.4' in row 2; got '40%'"),
        *((cell, "row 2.*expected a number") for cell in ("1.437.512", "inf", "1e999", "-", "1 2")),
    ],
)
def test_a_doubtful_cell_is_named(cells, cause):
    with pytest.raises(InputError, match=cause):
        read(cells.split("|"))


@pytest.mark.parametrize("form", ["{:.3f}", "{:.4f}", "{:.4g}", "{:.6g}", "{!r}"])
def test_what_programs_write_is_not_doubted(form):
    rng = np.random.default_rng(0)
    for values in rng.lognormal(0.5, 1.5, (200, 8)).tolist():
        cells = [form.format(value) for value in values]
        assert read(cells) == [*map(float, cells)]


def test_a_count_may_end_in_zeros_but_not_in_three():
    assert [parse_count(cell) for cell in ("12", "12.0", "12,00", "12.0000")] == [12] * 4
    with pytest.raises(ValueError, match="thousands"):
        parse_count("1.000")


def test_a_session_whose_rts_a_spreadsheet_scaled(tmp_path):
    def session(*rts):
        head = "participant;grammar;phase;block;trial;string;grammatical;response;correct;rt"
        rows = [f"5;A;implicit;1;{n};VJ;1;1;1;{rt};0\n" for n, rt in enumerate(rts, 1)]
        (tmp_path / "s.csv").write_text("".join([f"{head};simulated\n", *rows]))
        return read_sessions(tmp_path)

    with pytest.raises(InputError, match=r"s\.csv, row 3, column rt: '14\.375'"):
        session("0.8125", "14.375")
    with pytest.warns(InputWarning, match="median RT of participant 5 is 14.375 s"):
        session("11.250", "14.375", "20.625")
