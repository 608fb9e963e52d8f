"""One trial, from fixation to feedback."""

from dataclasses import replace
from functools import partial

from experiments.grammars.paired import PairedGrammar
from experiments.sessions._writer import Answer, SessionWriter
from experiments.sessions.lab._forms import Confidence, Recall
from experiments.sessions.lab._stage import Stage
from experiments.sessions.lab.plan import Plan
from experiments.sessions.lab.protocol import Classify, Memorise
from experiments.sessions.lab.screens import Press, Screen
from experiments.sessions.schedule import Trial


def rules_sentence(plan: Plan) -> str:
    grammar = plan.design.grammar
    if not isinstance(grammar, PairedGrammar):
        return plan.say("rules_finite_state")
    pairs = "    ".join("→".join(pair) for pair in grammar.pairs)
    return plan.say("rules_mirror" if grammar.mirrored else "rules_copy", pairs=pairs)


def backdrop(plan: Plan, phase: Classify | Memorise) -> Screen:
    """What stays on view all through a phase's trials, with the fixation cross."""
    if isinstance(phase, Memorise):
        return Screen("fixation", string="+")
    labels = {plan.correct_key: "correct_label", plan.incorrect_key: "incorrect_label"}
    # In the order of the keys, so that each label is on its hand's side.
    footer = (" " * 16).join(plan.say(labels[key]) for key in plan.design.protocol.keys.answers)
    rules = rules_sentence(plan) if phase.show_rules else ""
    return Screen("fixation", string="+", footer=footer, rules=rules)


def confidence_screen(plan: Plan) -> Screen:
    return Screen("confidence", plan.say("confidence"), footer=plan.say("typing_help"))


def recall_screen(plan: Plan) -> Screen:
    return Screen("recall", plan.say("recall"), footer=plan.say("typing_help"))


class TrialRunner:
    """Runs trials, and has each on disk as soon as it is answered.

    Parameters
    ----------
    sitting : counts the program's starts for this participant, from 1
    start : the time that onsets are counted from
    """

    def __init__(self, stage: Stage, writer: SessionWriter, sitting: int, start: float) -> None:
        self.stage, self.writer, self.sitting, self.start = stage, writer, sitting, start
        self.plan = stage.plan
        self.timing = stage.plan.design.protocol.timing
        self._after_crash = sitting > 1

    def run(self, phase: Classify | Memorise, trial: Trial) -> None:
        n_pauses, fixation = self.stage.n_pauses, backdrop(self.plan, phase)
        fixated, onset, press = self.stage.attempt(partial(self._present, phase, trial, fixation))
        details: dict[str, object] = {
            "key": press and press.key,
            "onset": onset - self.start,
            "fixation_duration": onset - fixated,
            "sitting": self.sitting,
            "interrupted": self._after_crash or self.stage.n_pauses > n_pauses,
        }
        self._after_crash = False
        response = None if press is None else press.key == self.plan.correct_key
        answer = Answer(trial, response, None if press is None else press.time - onset, details)
        # Before anything else is shown: after a crash, nobody may get a string again whose
        # class they have been told. The rest of the row is filled in as it becomes known.
        self.writer.append([answer])

        def amend(**more: object) -> None:
            details.update(more)
            if "feedback_duration" not in more and self.stage.n_pauses > n_pauses:
                details["interrupted"] = True
            self.writer.amend(answer)

        if isinstance(phase, Memorise):
            if phase.recall:
                self.stage.fill_in(
                    recall_screen(self.plan), recall := Recall(self.plan.design.grammar)
                )
                amend(recalled=recall.text)
            return
        if phase.confidence and press:
            self.stage.fill_in(confidence_screen(self.plan), confidence := Confidence())
            amend(confidence=int(confidence.text))
        if phase.feedback:
            right = response == trial.grammatical
            verdict = "too_slow" if press is None else "right" if right else "wrong"
            feedback = replace(
                fixation,
                kind="feedback",
                string=trial.string,
                colour="right" if right else "wrong",
                note=self.plan.say(verdict),
            )

            def ended(time: float) -> None:
                amend(feedback_duration=time - shown)

            shown = self.stage.attempt(
                partial(self.stage.show, feedback, self.timing.feedback, ended)
            )

    def _present(
        self, phase: Classify | Memorise, trial: Trial, fixation: Screen
    ) -> tuple[float, float, Press | None]:
        """The onsets of fixation and string, and the answer if one is asked for and given."""
        fixated = self.stage.show(fixation, self.timing.fixation)
        if isinstance(phase, Memorise):
            onset = self.stage.show(
                replace(fixation, kind="study", string=trial.string), self.timing.study
            )
            self.stage.show(Screen("blank"))
            return fixated, onset, None
        onset = self.stage.show(replace(fixation, kind="string", string=trial.string))
        keys = [self.plan.correct_key, self.plan.incorrect_key]
        return fixated, onset, self.stage.press(keys, onset, self.timing.deadline)
