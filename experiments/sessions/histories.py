"""What each participant was taught and what they answered, in order: all that a learner needs."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from experiments.common.errors import InputError
from experiments.common.seeding import digest
from experiments.common.tables import is_missing, list_names, parse_flag
from experiments.sessions.reader import read_sidecar
from experiments.sessions.schedule import CONTROL_PHASES, LEARNING_PHASE

MAX_TRIALS = 10_000
_TEACHING_PHASES = (LEARNING_PHASE, "study")


@dataclass(frozen=True, eq=False)
class History:
    """One participant, from the first trial that taught them until they were shown the rules.

    Attributes
    ----------
    group : empty if the session has none
    trials : ``trial``, ``string``, ``grammatical``, ``taught`` and ``response``
    """

    participant: str
    grammar: str
    group: str
    simulated: bool
    trials: pd.DataFrame

    @cached_property
    def study(self) -> bool:
        """Whether they only studied grammatical strings, rather than got feedback on answers."""
        taught = self.trials[self.trials["taught"]]
        return bool(taught["grammatical"].all() and taught["response"].isna().all())

    @cached_property
    def digest(self) -> str:
        """Of the trials and not the file, which may be moved or saved again."""
        return digest(self.trials.to_csv(index=False, lineterminator="\n"), self.simulated)


def read_histories(sessions: pd.DataFrame) -> tuple[list[History], list[str]]:
    """From rows of `read_sessions`; with a sentence for each reason why someone has none."""
    histories, notes = [], defaultdict(list)
    for (grammar, participant), rows in sessions.groupby(["grammar", "participant"]):
        file = rows["file"].iloc[0]
        taught, told = _teaching(rows, Path(file))
        trials = rows[["trial", "string", "grammatical", "response"]].assign(
            string=rows["string"].str.replace(r"\s", "", regex=True), taught=taught
        )[taught.cummax() & ~told.cummax()]
        fault = ""
        if trials.empty:
            phases = list_names(rows["phase"].unique())
            fault = f"were taught by no trial of their phases ({phases}), and have no evidence"
        elif trials["response"].isna().all():
            fault = "gave no answer once teaching had begun, and have no evidence"
        elif (trials["string"] == "").any():
            fault = "have trials without a string, which no learner can be given"
        if fault:
            notes[grammar, fault].append(participant)
            continue
        if len(trials) > MAX_TRIALS:
            notes[grammar, f"have evidence from their first {MAX_TRIALS:,} trials only"].append(
                participant
            )
        groups = [cell for cell in _column(rows, "group").unique() if cell]
        if len(groups) > 1:
            raise InputError(
                f"{file}: participant {participant} is in the groups {list_names(groups)}."
            )
        who = (str(participant), str(grammar), "".join(groups), bool(rows["simulated"].any()))
        histories.append(History(*who, trials[:MAX_TRIALS].reset_index(drop=True)))
    return histories, [
        f"Grammar {grammar}: these participants {fault}: {list_names(ids):.300}."
        for (grammar, fault), ids in notes.items()
    ]


def _teaching(rows: pd.DataFrame, file: Path) -> tuple["pd.Series[bool]", "pd.Series[bool]"]:
    """Which trials showed the string's class, and which the rules."""
    teaching, telling = [*_TEACHING_PHASES], [*CONTROL_PHASES]
    if phases := read_sidecar(file).get("protocol", {}).get("phase"):
        teaching = [p["name"] for p in phases if p["kind"] == "memorise" or p.get("feedback")]
        telling = [p["name"] for p in phases if p.get("show_rules")]
    taught, stated = rows["phase"].isin(teaching), _column(rows, "taught")
    for cell in {*stated} - {""}:
        try:
            taught[stated == cell] = parse_flag(cell)
        except ValueError as expected:
            row = rows["row"][stated == cell].iloc[0]
            raise InputError(
                f"{file}, row {row}, column taught: expected {expected}; got {cell!r:.60}."
            ) from None
    return taught, rows["phase"].isin(telling)


def _column(rows: pd.DataFrame, name: str) -> "pd.Series[str]":
    """An optional column in any letter case, as text; empty where it says nothing."""
    cells = pd.Series("", rows.index, dtype=object)
    for column in rows.columns[rows.columns.str.lower() == name]:
        cells = rows[column].astype(object).fillna(cells)
    return cells.map({cell: "" if is_missing(str(cell)) else str(cell) for cell in cells.unique()})
