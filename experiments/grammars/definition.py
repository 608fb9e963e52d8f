"""Grammar files: finding, reading and checking them."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictInt, ValidationError

from experiments.common.errors import InputError
from experiments.common.files import check_format_version, name_lookalike, read_toml
from experiments.grammars._base import Grammar
from experiments.grammars.finite_state import Arc, FiniteStateGrammar
from experiments.grammars.paired import PairedGrammar

FORMAT_VERSION = 1
MAX_ARCS = 1_000
MAX_LENGTH = 50

_BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("builtin").glob("*.toml"))}
BUILT_IN_GRAMMARS = tuple(_BUILT_IN)

_LETTER = r"[^\W_]"
NAME = re.compile(rf"{_LETTER}[\w-]{{0,39}}")  # It goes into file names and figures.
_Length = Annotated[StrictInt, Field(ge=1, le=MAX_LENGTH)]


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: StrictInt = FORMAT_VERSION
    name: str
    source: str = ""


class _FiniteStateFile(_File):
    kind: Literal["finite-state"] = "finite-state"
    model_config = ConfigDict(coerce_numbers_to_str=True)

    start: str = "0"
    accepting: list[str]
    arcs: list[str] = Field(max_length=MAX_ARCS)
    min_length: _Length = 1
    max_length: _Length = 12

    def build(self) -> Grammar:
        arcs = []
        for text in self.arcs:
            if not (match := re.fullmatch(rf"\s*(\w+)\s*-\s*({_LETTER})\s*-\s*(\w+)\s*", text)):
                raise InputError(
                    f'arc {text!r} is not from-letter-to with one letter or digit, as in "0-X-1"'
                )
            arcs.append(Arc(*match.groups()))
        # A repeated arc would silently be taken twice as often.
        _refuse_repeats("arc", ["-".join(arc) for arc in arcs])
        # Sorted, so that the order of the lines in a file does not change the draws.
        return FiniteStateGrammar(
            self.name,
            self.source,
            arcs=tuple(sorted(arcs)),
            start=self.start,
            accepting=tuple(sorted(set(self.accepting))),
            length_limits=(self.min_length, self.max_length),
        )


class _PairedFile(_File):
    kind: Literal["mirror", "copy"]
    pairs: list[str] = Field(max_length=MAX_ARCS)
    lengths: list[_Length] = Field(default=[4, 6, 8], min_length=1)

    def build(self) -> Grammar:
        for pair in self.pairs:
            if not re.fullmatch(_LETTER * 2, pair):
                raise InputError(f'pair {pair!r} is not two letters or digits, as in "PT"')
        if not self.pairs:
            raise InputError("the language is empty: there are no pairs")
        if odd := [length for length in self.lengths if length % 2]:
            raise InputError(f"length {odd[0]} is odd, but a string has two equal halves")
        _refuse_repeats("length", [str(length) for length in self.lengths])
        return PairedGrammar(
            self.name,
            self.source,
            pairs=tuple(sorted(self.pairs)),
            mirrored=self.kind == "mirror",
            lengths=tuple(sorted(self.lengths)),
        )


_KINDS: dict[str, type[_FiniteStateFile | _PairedFile]] = {
    "finite-state": _FiniteStateFile,
    "mirror": _PairedFile,
    "copy": _PairedFile,
}


def load_grammar(grammar: str | Path | Grammar) -> Grammar:
    """Return a built-in grammar by name, in any letter case, or the one in a TOML file.

    Raises
    ------
    InputError
        If there is no such grammar, or its file is malformed, defines an empty
        language, has an unreachable state, or allows no wrong string.

    Examples
    --------
    >>> load_grammar("A").accepts("XVT")
    True
    """
    if isinstance(grammar, Grammar):
        return grammar
    path = built_in_file(str(grammar)) or Path(grammar)
    if not path.is_file():
        raise InputError(
            f"Grammar {str(grammar)!r} is neither a TOML file nor built in "
            f"({', '.join(BUILT_IN_GRAMMARS)})."
        )
    return build_grammar({"name": path.stem, **read_toml(path)}, path)


def built_in_file(name: str) -> Path | None:
    return next((path for key, path in _BUILT_IN.items() if key.lower() == name.lower()), None)


def build_grammar(definition: Mapping[str, Any], path: Path) -> Grammar:
    """Check a definition that was read from `path`, a grammar file or a JSON record."""
    check_format_version(definition.get("format_version", FORMAT_VERSION), FORMAT_VERSION, path)
    try:
        kind = str(definition.get("kind", "finite-state")).lower()
        if kind not in _KINDS or ("pairs" in definition and "kind" not in definition):
            raise InputError(
                f"kind must be one of {', '.join(_KINDS)}; got {definition.get('kind', 'none')}"
            )
        file = _KINDS[kind].model_validate({**definition, "kind": kind})
        if not NAME.fullmatch(file.name):
            raise InputError(
                f"name {file.name!r} must be up to 40 letters, digits, - and _; "
                'set it with a line such as name = "MyGrammar"'
            )
        return file.build()
    except ValidationError as error:
        faults = (
            f"{fault['loc'][0]}: {fault['msg'].lower()}"
            if fault["type"] != "extra_forbidden"
            else f"{fault['loc'][0]}: not a key of a {kind} grammar"
            for fault in error.errors()
        )
        cause = "; ".join(dict.fromkeys(faults))
    except InputError as error:
        cause = str(error)
    raise InputError(f"{path}: {cause}.{name_lookalike(cause)}")


def _refuse_repeats(what: str, values: list[str]) -> None:
    if repeated := [value for value, n in Counter(values).items() if n > 1]:
        raise InputError(f"{what} {repeated[0]} is listed twice")
