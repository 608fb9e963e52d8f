"""Splitting a table's lines into cells, also where a program left quotes unescaped."""

import csv
import re
from collections.abc import Iterator
from functools import cache

MAX_LINES_A_ROW = 50
MAX_QUOTES_A_ROW = 400


def split_rows(
    lines: list[str], separator: str, *, trim: bool, mend: bool
) -> Iterator[tuple[int, list[str], bool]]:
    """Each row's last line from 1, its cells, and whether it was mended. The first is the header.

    PsychoPy puts quotes round a cell that has a comma or a line break, and escapes none within
    it. If asked to `mend`, such a row is split so that it has as many cells as the header.
    Raises csv.Error for a row that cannot be split, or only in several ways.
    """
    cell = rf' *(?:"(?:[^"]|"")*+"|[^"{separator}]*+)'
    well_formed = re.compile(rf"{cell}(?:{separator}{cell})*+\n?")
    mend = mend and '"' not in lines[0]  # A program that quotes names also escapes its quotes.
    start = width = 0
    while start < len(lines):
        rest = (lines[index] for index in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=trim, strict=True)
        try:
            cells = next(reader)
            own = lines[start : start + reader.line_num]
            # One stray quote can split a cell; two can make one cell of all the rows between.
            split = len(cells) > width > 0 and not well_formed.fullmatch("".join(own))
            joined = len(own) > 1 and all(line.count(separator) + 1 == width > 2 for line in own)
            if mend and (split or joined):
                raise csv.Error("a quote inside a cell")
            n_lines, mended = len(own), False
        except csv.Error:
            if not (mend and (found := _mend(lines, start, separator, width))):
                raise
            (n_lines, cells), mended = found, True
        start, width = start + n_lines, width or len(cells)
        yield start, cells, mended


def _mend(lines: list[str], start: int, separator: str, width: int) -> tuple[int, list[str]] | None:
    text = ""
    for n_lines, line in enumerate(lines[start : start + MAX_LINES_A_ROW], 1):
        if (text := text + line).count('"') > MAX_QUOTES_A_ROW:
            break
        if ways := _splits(text.removesuffix("\n").split(separator), separator, width):
            is_clear = len(ways) == 1 or ways[0][0] < ways[1][0]
            return (n_lines, ways[0][1]) if is_clear else None
    return None


def _splits(pieces: list[str], separator: str, width: int) -> list[tuple[int, list[str]]]:
    """The two best ways to join `pieces` into `width` cells, with their counts of odd quotes."""

    def oddness(cell: str) -> int:
        return cell.count('"') % 2 + cell.count(f'"{separator}"')

    @cache
    def best(first: int, n_cells: int) -> list[tuple[int, list[str]]]:
        opening = next((i for i in range(first, len(pieces)) if pieces[i][:1] == '"'), len(pieces))
        plain = pieces[first:opening]
        if len(plain) > n_cells or any("\n" in piece for piece in plain):
            return []
        cost = sum(map(oddness, plain))
        if opening == len(pieces):
            return [(cost, plain)] if len(plain) == n_cells else []
        choices = [] if "\n" in pieces[opening] else [(opening, pieces[opening])]
        for last in range(opening, len(pieces)):
            if pieces[last].endswith('"'):
                inside = separator.join(pieces[opening : last + 1])[1:-1]
                choices += [(last, inside)] * ("," in inside or "\n" in inside)
        ways = (
            (cost + oddness(cell) + later, [*plain, cell, *cells])
            for last, cell in choices
            for later, cells in best(last + 1, n_cells - len(plain) - 1)
        )
        return sorted(ways)[:2]

    return best(0, width)
