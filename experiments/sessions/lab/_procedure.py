"""A session from its first page to its last, or from wherever it was left."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from experiments.common.errors import InputError, warn
from experiments.grammars.paired import PairedGrammar
from experiments.sessions.lab._files import LabFiles
from experiments.sessions.lab._forms import Cells, Confidence, Form, FreeText, LetterChoice, Mending
from experiments.sessions.lab._questionnaire import ErrorQuestion, LetterQuestion
from experiments.sessions.lab._stage import Stage, Stop
from experiments.sessions.lab._trials import TrialRunner, backdrop, confidence_screen, recall_screen
from experiments.sessions.lab.plan import Plan
from experiments.sessions.lab.protocol import Classify, Memorise, Phase, Questionnaire, Report
from experiments.sessions.lab.screens import Display, Screen

# A screen, the form on it, and the row of the questionnaire file that the filled form gives.
Prompt = tuple[Screen, Form, Callable[[], dict[str, Any]]]


def check_screens(plan: Plan, display: Display) -> None:
    """Make sure that the session can show all it has to, before it shows anything."""
    design, everything = plan.design, dict(letters="XX", pairs="", done=99, total=99, number=9)
    for name in design.protocol.text:
        if name.startswith("computer_"):  # These are for the check of a computer alone.
            continue
        try:
            display.check(Screen(name, plan.say(name, **everything)))
        except InputError as error:
            # A protocol that is older than this sentence has to run, whatever its font.
            if name != "keyboard_lost":
                raise
            warn(f"The sentence keyboard_lost cannot be shown whole. {error}")
    for screen in (confidence_screen(plan), recall_screen(plan)):
        display.check(replace(screen, string=design.grammar.letters[0]))
    for phase in design.protocol.phase:
        display.check(_instructions(plan, phase))
        if isinstance(phase, Classify | Memorise):
            strings = [trial.string for trial in plan.trials if trial.phase == phase.name]
            longest = replace(backdrop(plan, phase), string=max(strings, key=len))
            for verdict in ("right", "wrong", "too_slow"):
                display.check(replace(longest, note=plan.say(verdict)))
            for letter in sorted(set("".join(strings))):
                display.check(replace(longest, string=letter))
        else:
            for prompts in _items(plan, phase):
                for screen, form, _ in prompts:
                    display.check(form.on(screen))


def run_procedure(plan: Plan, display: Display, files: LabFiles) -> bool:
    """Run whatever `files` still lacks. Return whether the session reached its end."""
    stage = Stage(plan, display)
    try:
        welcome = "welcome_back" if files.n_trials else "welcome"
        start = stage.page(_page(plan, welcome))
        stage.attempt(partial(_check_keys, stage))
        runner = TrialRunner(stage, files.writer, files.sitting, start)
        reached = plan.trials[files.n_trials - 1].phase if files.n_trials else None
        for phase in plan.design.protocol.phase:
            reached = None if phase.name == reached else reached
            if isinstance(phase, Classify | Memorise):
                _run_trials(stage, runner, phase, files.n_trials)
            elif reached:
                # Asked now, perhaps after the rules were shown, they would measure something else.
                if not any(row["phase"] == phase.name for row in files.answers):
                    warn(f"The answers of phase {phase.name} are missing, and are not asked again.")
            else:
                _run_questions(stage, phase, files)
        # The last feedback ends, and is measured, when the next screen goes up.
        stage.attempt(partial(stage.show, Screen("blank")))
        files.close("complete")
    except Stop:
        files.close("stopped")
        return False
    except InputError:
        with suppress(InputError):
            files.close("failed")
        with suppress(Stop, InputError):
            stage.page(_page(plan, "not_saved", footer="finish"))
        raise
    with suppress(Stop):
        stage.page(_page(plan, "debriefing", footer="finish"))
    return True


def _page(plan: Plan, name: str, footer: str = "go_on", **values: object) -> Screen:
    return Screen(name, plan.say(name, **values), footer=plan.say(footer))


def _instructions(plan: Plan, phase: Phase) -> Screen:
    text = plan.fill(plan.design.protocol.instructions[phase.name])
    return Screen(f"{phase.name} instructions", text, footer=plan.say("go_on"))


def _check_keys(stage: Stage) -> None:
    """On another layout, a key need not be where its name says; this shows before any trial."""
    plan = stage.plan
    for name, key in (
        ("check_correct_key", plan.correct_key),
        ("check_incorrect_key", plan.incorrect_key),
    ):
        screen = Screen(name, plan.say(name))
        while (press := stage.press([], stage.show(screen))) and press.key != key:
            screen = replace(screen, footer=plan.say("other_key"))


def _run_trials(stage: Stage, runner: TrialRunner, phase: Classify | Memorise, n_done: int) -> None:
    trials = [trial for trial in stage.plan.trials if trial.phase == phase.name]
    block = None
    for trial in (trial for trial in trials if trial.trial > n_done):
        if block is None:
            stage.page(_instructions(stage.plan, phase))
        elif trial.block != block:
            done = trial.block - trials[0].block
            stage.page(_page(stage.plan, "rest", done=done, total=phase.blocks))
        block = trial.block
        runner.run(phase, trial)


def _run_questions(stage: Stage, phase: Questionnaire | Report, files: LabFiles) -> None:
    done = {(row["phase"], str(row["item"]), row["question"]) for row in files.answers}
    remaining = [
        (item, prompt)
        for item, prompts in enumerate(_items(stage.plan, phase), start=1)
        for prompt in prompts
        if (phase.name, str(item), prompt[0].kind) not in done
    ]
    if remaining:
        stage.page(_instructions(stage.plan, phase))
    for item, (screen, form, row) in remaining:
        stage.fill_in(screen, form)
        files.save_answer({"phase": phase.name, "item": item, "question": screen.kind, **row()})


def _items(plan: Plan, phase: Questionnaire | Report) -> Iterator[list[Prompt]]:
    if isinstance(phase, Report):
        report = FreeText()
        screen = Screen("report", plan.say("report"), footer=plan.say("report_help"))
        yield [(screen, report, lambda: {"answer": report.text})]
        return
    questions = plan.questions(phase)
    for number, question in enumerate(questions, start=1):
        note = plan.say("question_number", number=number, total=len(questions))
        if isinstance(question, LetterQuestion):
            prompts = _letter_prompts(plan, question)
        else:
            assert isinstance(question, ErrorQuestion)
            prompts = _error_prompts(plan, question)
        prompts.append(_confidence_prompt(plan))
        yield [(replace(screen, note=note), form, row) for screen, form, row in prompts]


def _confidence_prompt(plan: Plan) -> Prompt:
    form = Confidence()
    return confidence_screen(plan), form, lambda: {"answer": form.text, "confidence": form.text}


def _letter_prompts(plan: Plan, question: LetterQuestion) -> list[Prompt]:
    grammar = plan.design.grammar
    form = LetterChoice(grammar, grammar.letters)

    def row() -> dict[str, Any]:
        answer = "".join(grammar.letters[place] for place in sorted(form.marked))
        scores = question.score(answer, grammar.letters)
        return {"string": question.probe, "answer": answer, "answer_key": question.key, **scores}

    text = plan.say(question.kind, letters=question.probe)
    return [(Screen(question.kind, text, footer=plan.say("letters_help")), form, row)]


def _error_prompts(plan: Plan, question: ErrorQuestion) -> list[Prompt]:
    grammar, string = plan.design.grammar, question.string
    assert isinstance(grammar, PairedGrammar)
    marks, mending = Cells(grammar, string), Mending(grammar, string)

    def marked() -> dict[str, Any]:
        return {
            "string": string,
            "answer": " ".join(str(place + 1) for place in sorted(marks.marked)),
            "answer_key": ", ".join(f"{i + 1} or {j + 1}" for i, j in question.faults),
            "score": question.score_marks(marks.marked),
        }

    def mended() -> dict[str, Any]:
        score = question.score_mending(mending.cells, grammar)
        return {"string": string, "answer": mending.cells, "score": score}

    return [
        (Screen("mark", plan.say("mark"), footer=plan.say("mark_help")), marks, marked),
        (Screen("mend", plan.say("mend"), footer=plan.say("mend_help")), mending, mended),
    ]
