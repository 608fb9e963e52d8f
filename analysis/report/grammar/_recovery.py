"""The section on model recovery, and on how many participants a study needs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

from analysis.curves._closeness import MIN_PARTICIPANTS
from analysis.curves._comparison import Comparison
from analysis.curves._means import WINDOW
from analysis.curves._recovery import (
    MIN_RECOVERY_SEEDS,
    N_STUDIES,
    POWER,
    SIZES,
    participants_needed,
    recover,
)
from analysis.report._page import Bullets, Item, LeftOut, Plot, Table, for_each, stacked
from analysis.report.grammar._plots import plot_recovery
from analysis.report.grammar._shared import MAX_PANELS, listed
from experiments._errors import InputError
from experiments._seeding import generator


@dataclass(frozen=True)
class Recovery:
    """`n_people` is the study's own size, or the paper's if it has too few participants."""

    grammar: str
    n_people: int
    table: pd.DataFrame

    def rate(self, outcome: str) -> "pd.Series[float]":
        return self.table[self.table["n_participants"] == self.n_people].set_index("truth")[outcome]

    @property
    def finding(self) -> str:
        wins, right = self.rate("wins"), self.rate("right")
        needs = (participants_needed(self.table, outcome) for outcome in ("wins", "right"))
        most = self.table["n_participants"].max()
        to_win, to_decide = (
            f"about {n} participants" if n else f"more than {most}, if any number does"
            for n in needs
        )
        return (
            f"Grammar {self.grammar}: with {self.n_people} participants, a feedforward truth came "
            f"out closer in {wins['ff']:.0%} of studies and a recurrent one in {wins['rnn']:.0%}; "
            f"the verdict was clear and right in {right['ff']:.0%} and {right['rnn']:.0%}. To "
            f"reach {POWER:.0%} under both truths, coming out closer takes {to_win}; a clear "
            f"verdict takes {to_decide}."
        )


def recoveries(comparison: Comparison, seed: int) -> tuple[dict[str, Recovery], list[LeftOut]]:
    grammars = list(comparison.cohorts or comparison.run.grammars)
    if len(grammars) > MAX_PANELS and not comparison.cohorts:
        reason = f"The run has over {MAX_PANELS} grammars. Name some with --grammar."
        return {}, [LeftOut("Model recovery", reason)]

    def compute(grammar: str) -> Recovery:
        search = comparison.search(grammar)
        if search.n_seeds < MIN_RECOVERY_SEEDS:
            raise InputError(
                f"It takes {MIN_RECOVERY_SEEDS} seeds, half of them to play the participants, "
                f"and the run has {search.n_seeds}."
            )
        means, n_people = search.plain_means(), SIZES[0]
        cells = means.validation[0, :, :, -1].argmax(-1)
        if grammar in comparison.cohorts and len(people := comparison.people(grammar)):
            cells = means.choose(people.mean(0)[None, None])[0, :, 0]
            n_people = len(people) if len(people) >= MIN_PARTICIPANTS else n_people
        window, rng = min(WINDOW, search.points[-1]), generator(seed, "recovery", grammar)
        return Recovery(
            grammar, n_people, recover(search, cells, sorted({*SIZES, n_people}), window, rng)
        )

    return for_each("Model recovery", {name: name for name in grammars}, compute)


def power_findings(found: Mapping[str, Recovery], undecided: list[str]) -> Iterator[str]:
    if weak := [
        name for name in undecided if name in found and found[name].rate("right").min() < POWER
    ]:
        rates = pd.concat(found[name].rate("right") for name in weak)
        span = " to ".join(dict.fromkeys([f"{rates.min():.0%}", f"{rates.max():.0%}"]))
        yield (
            f"Undecided does not mean equally close. On {listed(weak)}, a study of this size "
            f"identified the true architecture in {span} of simulations; see model recovery."
        )


def recovery_items(found: Mapping[str, Recovery]) -> Iterator[Item]:
    if not found:
        return
    yield (
        f"Unused networks of one architecture played the participants in {N_STUDIES} simulated "
        "studies of each size, and the whole procedure was run on each. Where the rates stay low "
        "as the studies grow, some cell of one architecture has much the same curve as the other, "
        "or the seeds are too few; more participants will not help. Only half of the seeds serve "
        "as networks here, which lowers the rates. People may differ more than seeds do, which "
        "would lower them further."
    )
    yield Bullets([recovery.finding for recovery in found.values()])
    tables = {name: recovery.table for name, recovery in found.items()}
    caption = (
        "How often the true architecture came out closer, and how often by a clear verdict. "
        f"The grey line is {POWER:.0%}. Each rate has a standard error of up to "
        f"{0.5 / N_STUDIES**0.5:.0%}."
    )
    yield Plot("recovery", caption, plot_recovery(tables))
    caption = "Shares of studies in which the truth was closer, and the verdict right or wrong."
    yield Table("recovery", caption, stacked(tables), folded=True)
