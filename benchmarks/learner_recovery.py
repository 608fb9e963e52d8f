"""How often the verdict is right, in simulated studies of 15 people with 480 trials.

    python benchmarks/learner_recovery.py     # about 5 minutes; writes data/results/learners/

Each grammar has 60 schedules, and each truth answers each of them 8 times. A study draws 15
different schedules. Players have seeds that the candidates lack, and read-outs off the grid.
"""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import combinations
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from threadpoolctl import threadpool_limits

from analysis.choices.adequacy import MISFIT_BELOW, shared_misfit
from analysis.choices.evidence import Predictions, fit_answers, log_evidence, read_predictions
from analysis.choices.readout import Answers, simulate
from analysis.choices.verdict import Verdict
from experiments.common.seeding import generator
from experiments.common.tables import write_table
from experiments.grammars import load_grammar
from experiments.sessions import read_sessions, simulate_sessions
from experiments.sessions.histories import History, read_histories
from modeling.grammar._entrant import Entrant
from modeling.grammar._loading import load_learners
from modeling.grammar._predictions import predict
from modeling.grammar._record import describe_learner
from modeling.runs.devices import one_fast_thread

OUT = Path(__file__).resolve().parents[1] / "data" / "results" / "learners"
SEED, N_SCHEDULES, N_REPEATS, N_PEOPLE, N_STUDIES = 0, 60, 8, 15, 200
# A setting learns if it has this accuracy in the second half of the trials.
LEARNS_FROM = 0.53

LEARNERS = {learner.name: learner for learner in load_learners([])}
FACTS = {name: describe_learner(learner) for name, learner in LEARNERS.items()}
MODELS = [name for name in LEARNERS if not FACTS[name]["baseline"]]
# Shares of the way from chance to a person's ceiling. None is the candidate oracle's own curve.
ORACLES = {
    "oracle, steady": lambda t, rng: np.ones_like(t),
    "oracle, rising": lambda t, rng: t,
    "oracle, sudden": lambda t, rng: 1.0 * (t > rng.uniform(0.1, 0.6)),
}
TRUTHS = [*MODELS, "guessing", *ORACLES]


def predictions_for(history: History) -> dict[str, Predictions]:
    found = {}
    with one_fast_thread(), tempfile.TemporaryDirectory() as folder:
        for name, learner in LEARNERS.items():
            tables = predict(Entrant.of(learner), history, load_grammar(history.grammar), SEED)
            write_table(tables["predictions"], Path(folder, name))
            found[name] = read_predictions(Path(folder, name), history)
    return found


def player(truth: str, history: History, odds: np.ndarray, rng: Any) -> tuple[np.ndarray, list]:
    """Log odds, and a slope, lapse, bias and stickiness. `odds` are of the settings that learn."""
    if truth in MODELS:
        gain = [np.exp(rng.uniform(np.log(0.7), np.log(2))), rng.uniform(0.1, 0.4)]
        return rng.choice(odds), [*gain, rng.normal(0, 0.3), rng.normal(0, 0.2)]
    sign = 2 * history.trials["grammatical"].to_numpy() - 1
    share = ORACLES[truth](np.linspace(0, 1, len(sign)), rng) if truth in ORACLES else 0
    right = 0.5 + share * rng.uniform(0.1, 0.4)
    return sign * logit(right), [1, 0, rng.normal(0, 0.5), rng.normal(0, 0.4)]


def play(history: History, known: dict[str, Predictions], learning: dict) -> tuple[Any, Any]:
    """Log evidence (n_truths, n_repeats, n_learners), and the first repeat's held-out fits."""
    rng = generator(SEED, "players", history.grammar, history.participant)
    players = [
        player(
            truth, history, known[truth].spare[learning[truth]] if truth in MODELS else None, rng
        )
        for truth in TRUTHS
        for _ in range(N_REPEATS)
    ]
    with threadpool_limits(1):
        answers = simulate(*map(np.array, zip(*players, strict=True)), rng)
        evidence = [log_evidence(p.mean, Answers(answers)) for p in known.values()]
        fits = {
            truth: pd.DataFrame(
                {"participant": history.participant, "string": history.trials["string"]}
                | {"response": said * 1}
                | {f"p_{name}": fit_answers(known[name].mean, said).held_out for name in MODELS}
            )
            for truth, said in zip(MODELS, answers[::N_REPEATS], strict=False)
        }
    return np.transpose(evidence).reshape(len(TRUTHS), N_REPEATS, -1), fits


def studies(grammar: str, pool: np.ndarray, fits: list, truths: list[str], absent: bool) -> dict:
    rng, outcomes = generator(SEED, "studies", grammar, *truths, absent), []
    candidates = [name for name in LEARNERS if not (absent and name in truths)]
    who = np.resize([TRUTHS.index(truth) for truth in truths], N_PEOPLE)
    for _ in range(N_STUDIES):
        schedules = rng.choice(N_SCHEDULES, N_PEOPLE, replace=False)

        def verdict_on(repeats: Any, schedules: np.ndarray = schedules) -> Verdict:
            table = pd.DataFrame(pool[schedules, who, repeats], columns=[*LEARNERS])
            return Verdict(grammar, "", table[candidates], FACTS)

        verdict = verdict_on(rng.integers(N_REPEATS, size=N_PEOPLE))
        outcome = {f"named_{name}": verdict.named == name for name in LEARNERS}
        outcome |= {"undecided": not verdict.named, "called_a_mix": len(verdict.mix) > 0}
        if len(truths) == 1 and truths[0] in MODELS and (named := verdict_on(0).named) in MODELS:
            answers = pd.concat(fits[index][truths[0]] for index in schedules).reset_index()
            outcome["misfit"] = shared_misfit(answers, named, rng) < MISFIT_BELOW
        outcomes.append(outcome)
    case = "absent" if absent else "mix" if len(truths) > 1 else "pure"
    shares = pd.DataFrame(outcomes).astype(float).mean()
    return {"grammar": grammar, "case": case, "truth": " + ".join(truths), **shares}


def measure(grammar: str, workers: ProcessPoolExecutor) -> tuple[list[dict], list[dict]]:
    with tempfile.TemporaryDirectory() as folder:
        simulate_sessions(grammar, N_SCHEDULES, folder, seed=SEED)
        histories, _ = read_histories(read_sessions(folder))
    known = [*workers.map(predictions_for, histories)]
    classes = np.array([history.trials["grammatical"] for history in histories])[:, None]
    learning, settings = {}, []
    for name in MODELS:
        right = (np.array([each[name].spare for each in known]) > 0) == classes
        accuracy = right[..., right.shape[-1] // 2 :].mean((0, 2))
        # A learner that never learns this grammar plays at its best setting.
        learning[name] = accuracy >= min(LEARNS_FROM, accuracy.max())
        settings += [
            {"grammar": grammar, "learner": name, "setting": s, "accuracy": a, "plays": plays}
            for s, a, plays in zip(known[0][name].settings, accuracy, learning[name], strict=True)
        ]
    pool, fits = zip(*workers.map(play, histories, known, [learning] * N_SCHEDULES), strict=True)
    cases = [([truth], False) for truth in TRUTHS] + [([truth], True) for truth in MODELS]
    cases += [([*pair], False) for pair in combinations(MODELS, 2)]
    with threadpool_limits(1):
        return [studies(grammar, np.array(pool), fits, *case) for case in cases], settings


if __name__ == "__main__":
    with ProcessPoolExecutor(2, get_context("spawn")) as workers:
        found = [measure(grammar, workers) for grammar in ("A", "B", "CF", "CS")]
    for index, name in enumerate(("recovery", "players")):
        table = pd.DataFrame(row for tables in found for row in tables[index])
        write_table(table.assign(simulated=True), OUT / f"{name}.csv", digits=3)
    print(pd.read_csv(OUT / "recovery.csv").to_string(index=False))
