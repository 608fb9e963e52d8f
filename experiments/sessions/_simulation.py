"""Cohorts of simulated participants, written as session files."""

from dataclasses import asdict
from pathlib import Path

from experiments.common.errors import InputError, check_range
from experiments.common.ownership import (
    PATIENCE,
    refuse_others,
    sole_writer,
)
from experiments.common.progress import with_progress
from experiments.common.seeding import generator
from experiments.grammars import Grammar, load_grammar
from experiments.sessions._participant import Participant
from experiments.sessions._writer import SessionWriter
from experiments.sessions.format import session_path, sidecar_path
from experiments.sessions.reader import read_sidecar
from experiments.sessions.schedule import build_schedule, paper_blocks

MAX_PARTICIPANTS = 10_000


def simulate_sessions(
    grammar: str | Path | Grammar,
    n_participants: int,
    out: str | Path,
    *,
    seed: int = 0,
    n_blocks: int = 8,
    block_size: int = 60,
) -> list[Path]:
    """Write sessions of participants sim001, sim002 and so on, marked as simulated.

    Each has `n_blocks` implicit blocks, then the paper's explicit and memory blocks.
    A finished file that this same call would write is kept, so the call can be repeated.

    Returns
    -------
    list of Path
        The CSV files.

    Raises
    ------
    InputError
        If any other file is in the way. Nothing is written then.
    """
    grammar, out = load_grammar(grammar), Path(out)
    check_range("The number of participants", n_participants, 1, MAX_PARTICIPANTS)
    check_range("The number of blocks", n_blocks, 1, 100)
    check_range("The block size", block_size, 2, 1_000)
    if block_size % 2:
        raise InputError(f"The block size must be even, to balance the classes; got {block_size}.")
    blocks = paper_blocks(n_blocks, block_size)
    details = {"seed": seed, "blocks": [{"phase": b.phase, "n_trials": b.n_trials} for b in blocks]}
    expected = {"simulated": True, "grammar": grammar.to_dict(), **details}
    participants = [f"sim{number:03d}" for number in range(1, n_participants + 1)]
    paths = {name: session_path(out, grammar.name, name) for name in participants}

    def is_this_simulations(path: Path) -> bool:
        sidecar = read_sidecar(path)
        return all(sidecar.get(key) == value for key, value in expected.items())

    with sole_writer(out, patience=PATIENCE):
        files = [*paths.values(), *map(sidecar_path, paths.values())]
        refuse_others(files, is_this_simulations, "exists, and is not from this simulation")
        for participant, path in with_progress(paths.items(), f"Grammar {grammar.name}"):
            if path.exists() and read_sidecar(path).get("status") == "complete":
                continue
            rng = generator(seed, "simulated participant", grammar.name, participant)
            learner = Participant.draw(rng)
            answers = list(learner.answer(build_schedule(grammar, participant, seed, blocks), rng))
            path.unlink(missing_ok=True)  # Only ever this simulation's own stump.
            writer = SessionWriter(
                path,
                grammar,
                participant,
                simulated=True,
                details={**details, "learner": asdict(learner)},
            )
            writer.create()
            writer.append(answers)
            writer.update(status="complete")
    return list(paths.values())
