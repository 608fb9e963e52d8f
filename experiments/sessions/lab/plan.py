"""Everything about one participant's session that is settled before it starts."""

import re
from dataclasses import dataclass
from pathlib import Path

from experiments.common.errors import InputError, warn
from experiments.common.seeding import generator
from experiments.grammars import Grammar
from experiments.grammars.finite_state import FiniteStateGrammar
from experiments.grammars.lists import contradicts, read_list
from experiments.grammars.paired import PairedGrammar
from experiments.grammars.sampling import Stimulus
from experiments.sessions.lab._questionnaire import (
    ErrorQuestion,
    LetterQuestion,
    error_questions,
    letter_questions,
)
from experiments.sessions.lab.protocol import (
    PLACEHOLDER,
    Classify,
    Memorise,
    Protocol,
    Questionnaire,
)
from experiments.sessions.schedule import Block, Trial, build_schedule


@dataclass(frozen=True)
class Design:
    """What all participants of a condition share. `lists` holds each phase's fixed strings.

    Release 0.1 named keys on Windows by the layout. Its sessions are not `keys_by_position`.
    """

    grammar: Grammar
    protocol: Protocol
    lists: dict[str, list[str]]
    folder: Path
    seed: int
    keys_by_position: bool = True


@dataclass(frozen=True)
class Plan:
    participant: str
    design: Design
    trials: list[Trial]
    correct_key: str
    incorrect_key: str

    def questions(self, phase: Questionnaire) -> list[LetterQuestion] | list[ErrorQuestion]:
        grammar = self.design.grammar
        if isinstance(grammar, FiniteStateGrammar):
            probes = self.design.protocol.probes.get(grammar.name.lower(), ())
            return letter_questions(grammar, probes)[: phase.questions]
        assert isinstance(grammar, PairedGrammar)
        rng = generator(self.design.seed, "questions", grammar.name, self.participant, phase.name)
        return error_questions(grammar, phase.questions, {t.string for t in self.trials}, rng)

    def label(self, key: str) -> str:
        """What the screens call a key."""
        return self.design.protocol.key_names.get(key, key.upper())

    def say(self, name: str, **values: object) -> str:
        """The protocol's sentence of that name, filled in."""
        return self.fill(self.design.protocol.text[name], **values)

    def fill(self, sentence: str, **values: object) -> str:
        protocol = self.design.protocol
        keys = {
            "correct_key": self.correct_key,
            "incorrect_key": self.incorrect_key,
            "go_on_key": protocol.keys.go_on,
            "stop_key": protocol.keys.stop,
        }
        values |= {role: self.label(key) for role, key in keys.items()}
        return PLACEHOLDER.sub(lambda match: str(values[match[1]]), sentence)


def make_plan(participant: str, design: Design) -> Plan:
    grammar, keys = design.grammar, design.protocol.keys
    blocks = []
    for phase in design.protocol.trial_phases:
        pool = tuple(Stimulus(s, grammar.accepts(s)) for s in design.lists.get(phase.name, ()))
        new = isinstance(phase, Classify) and phase.new_strings
        block = Block(phase.name, phase.trials, isinstance(phase, Memorise), new, pool)
        blocks += [block] * phase.blocks
    trials = build_schedule(grammar, participant, design.seed, blocks)
    # Consecutive numbers alternate; an id without a number is assigned by lot.
    digits = re.findall(r"\d", participant)
    number = int(digits[-1] if digits else generator(design.seed, "keys", participant).integers(2))
    swapped = keys.counterbalance and number % 2 == 0
    return Plan(participant, design, trials, keys.answers[swapped], keys.answers[not swapped])


def read_lists(grammar: Grammar, protocol: Protocol, folder: Path) -> dict[str, list[str]]:
    """The strings of each phase that names a list, checked against the grammar."""
    lists = {}
    for phase in protocol.trial_phases:
        if not phase.list:
            continue
        path = folder / phase.list
        rows = read_list(path).reindex(columns=["string", "grammatical", "set"], fill_value="")
        if phase.set:
            rows = rows[rows["set"].str.lower() == phase.set.lower()]
            if rows.empty:
                raise InputError(f"{path}: no row has {phase.set!r} in a column named set.")
        lists[phase.name] = [grammar._spell(string) for string in rows["string"]]
        if foreign := set("".join(lists[phase.name])) - set(grammar.letters):
            warn(f"{path}: {min(foreign)!r} is no letter of {grammar.name}; its strings are wrong.")
        for row, string, label in zip(
            rows.index, lists[phase.name], rows["grammatical"], strict=True
        ):
            if contradicts(label, grammar.accepts(string)):
                raise InputError(
                    f"{path}, row {row}: grammar {grammar.name} contradicts "
                    f"grammatical = {label} for {string!r}."
                )
    return lists
