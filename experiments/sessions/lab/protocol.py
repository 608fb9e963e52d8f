"""Protocols: what a session holds, how it is timed, and every word on its screens."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from matplotlib.colors import to_hex
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from experiments.common.errors import InputError
from experiments.common.files import check_format_version, name_lookalike, read_toml

FORMAT_VERSION = 1
MAX_TRIALS = 20_000

_BUILT_IN = {
    path.stem: path for path in sorted((Path(__file__).parents[1] / "protocols").glob("*.toml"))
}
BUILT_IN_PROTOCOLS = tuple(_BUILT_IN)

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_KEY_PLACEHOLDERS = {"correct_key", "incorrect_key", "go_on_key", "stop_key"}

_Name = Annotated[str, StringConstraints(to_lower=True, pattern=r"^\w[\w-]{0,39}$")]
_Key = Annotated[str, StringConstraints(to_lower=True, strip_whitespace=True, min_length=1)]
_Sentence = Annotated[str, StringConstraints(max_length=5_000)]
_Colour = Annotated[str, AfterValidator(to_hex)]
# At most a minute, so that milliseconds are not taken for seconds.
_Seconds = Annotated[float, Field(ge=0, le=60)]
_Height = Annotated[float, Field(ge=0.01, le=0.2)]

_PLAINER = {
    "extra_forbidden": "not a known setting",
    "string_pattern_mismatch": "a name is up to 40 letters, digits, - and _, without spaces",
    "union_tag_invalid": "kind must be classify, memorise, questionnaire or report, in lower case",
}


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class TrialPhase(_Table):
    """`trials` counts those in each block. `list` is a CSV file, and `set` picks rows of it."""

    name: _Name
    blocks: int = Field(1, ge=1, le=MAX_TRIALS)
    trials: int = Field(ge=1, le=MAX_TRIALS)
    list: str = ""
    set: str = ""


class Classify(TrialPhase):
    kind: Literal["classify"]
    feedback: bool = False
    show_rules: bool = False
    confidence: bool = False
    new_strings: bool = False

    @model_validator(mode="after")
    def _balanced(self) -> Self:
        if self.trials % 2:
            raise ValueError(f"trials must be even, to balance each block; got {self.trials}")
        return self


class Memorise(TrialPhase):
    kind: Literal["memorise"]
    recall: bool = False


class Questionnaire(_Table):
    name: _Name
    kind: Literal["questionnaire"]
    questions: int = Field(7, ge=1, le=7)


class Report(_Table):
    name: _Name
    kind: Literal["report"]


Phase = Classify | Memorise | Questionnaire | Report


class Timing(_Table):
    fixation: _Seconds
    feedback: _Seconds
    study: _Seconds
    deadline: _Seconds


class Keys(_Table):
    answers: tuple[_Key, _Key]
    counterbalance: bool
    go_on: _Key
    stop: _Key

    @property
    def all(self) -> list[str]:
        return [*self.answers, self.go_on, self.stop]

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len({*self.all, "escape"}) < 5:
            raise ValueError("the four keys must differ from each other and from escape")
        return self


class Look(_Table):
    background: _Colour
    text: _Colour
    right: _Colour
    wrong: _Colour
    marked: _Colour
    string_height: _Height
    text_height: _Height
    string_font: str
    text_font: str

    @model_validator(mode="after")
    def _visible(self) -> Self:
        if self.background in (self.text, self.right, self.wrong, self.marked):
            raise ValueError("the background must differ from the other colours")
        return self


class Strings(_Table):
    min_length: int = Field(ge=1)
    max_length: int = Field(ge=1)


class Protocol(_Table):
    format_version: int
    phase: list[Annotated[Phase, Field(discriminator="kind")]] = Field(max_length=100)
    timing: Timing
    keys: Keys
    key_names: dict[_Key, _Sentence]
    look: Look
    strings: Strings
    probes: dict[_Name, tuple[str, str, str]]
    instructions: dict[_Name, _Sentence]
    text: dict[str, _Sentence]

    @property
    def trial_phases(self) -> list[Classify | Memorise]:
        return [phase for phase in self.phase if isinstance(phase, Classify | Memorise)]

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        names = [phase.name for phase in self.phase]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two phases are named {name}")
            if name not in self.instructions:
                raise ValueError(f"phase {name} has no entry under [instructions]")
        if not 0 < sum(phase.blocks * phase.trials for phase in self.trial_phases) <= MAX_TRIALS:
            raise ValueError(f"a session must have 1 to {MAX_TRIALS:,} trials")
        return self


def load_protocol(protocol: str | Path) -> tuple[Protocol, Path]:
    """A built-in protocol or a TOML file, and the folder that its file names are relative to."""
    path = _BUILT_IN.get(str(protocol).lower(), Path(protocol))
    if not path.is_file():
        raise InputError(
            f"Protocol {str(protocol)!r} is neither a TOML file nor built in "
            f"({', '.join(BUILT_IN_PROTOCOLS)})."
        )
    return build_protocol(read_toml(path), path), path.resolve().parent


def build_protocol(given: dict[str, Any], path: Path) -> Protocol:
    """Fill in what `given`, read from `path`, leaves out; then check it."""
    check_format_version(given.get("format_version", FORMAT_VERSION), FORMAT_VERSION, path)
    if not given:
        raise InputError(f"{path}: the file is empty.")
    base = str(given.get("based_on", "paper")).lower()
    if base not in _BUILT_IN:
        raise InputError(f"{path}: based_on must be {' or '.join(_BUILT_IN)}; got {base!r}.")
    paper = read_toml(_BUILT_IN["paper"])
    merged = dict(paper)
    for layer in (read_toml(_BUILT_IN[base]), given):
        for key, value in layer.items():
            both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = merged[key] | value if both_tables else value
    merged.pop("based_on", None)
    try:
        protocol = Protocol.model_validate(merged)
    except ValidationError as error:
        raise InputError(f"{path}: {'; '.join(map(_describe, error.errors()[:5]))}.") from None
    known = {phase.name for phase in protocol.phase} | {
        name for file in _BUILT_IN.values() for name in read_toml(file).get("instructions", ())
    }
    if stray := set(protocol.instructions) - known:
        raise InputError(f"{path}: instructions {min(stray)}: no phase has that name.")
    _check_sentences(protocol, paper["text"], path)
    return protocol


def _describe(fault: Any) -> str:
    where = " ".join(str(part + 1 if isinstance(part, int) else part) for part in fault["loc"])
    cause = _PLAINER.get(fault["type"], str(fault["msg"]))
    hint = name_lookalike(fault["input"]) if isinstance(fault["input"], str) else ""
    cause = cause.removeprefix("Value error, ") + f".{hint}".removesuffix(".")
    return f"{where}: " * bool(where) + cause


def _check_sentences(protocol: Protocol, originals: dict[str, str], path: Path) -> None:
    if unknown := [name for name in protocol.text if name not in originals]:
        raise InputError(f"{path}: text {unknown[0]}: not a known sentence.")
    for table, sentences in (("text", protocol.text), ("instructions", protocol.instructions)):
        for name, sentence in sentences.items():
            own = set(PLACEHOLDER.findall(originals[name] if table == "text" else ""))
            used = set(PLACEHOLDER.findall(sentence))
            if extra := used - own - _KEY_PLACEHOLDERS:
                known = ", ".join(f"{{{word}}}" for word in sorted(own | _KEY_PLACEHOLDERS))
                raise InputError(f"{path}: {table} {name}: {{{min(extra)}}} is not one of {known}.")
            # Without these, a question or a rule would have no content.
            if lost := (own & {"letters", "pairs", "key"}) - used:
                raise InputError(f"{path}: {table} {name}: must contain {{{min(lost)}}}.")
