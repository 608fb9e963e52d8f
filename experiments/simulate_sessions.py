"""Command: write a cohort of simulated participants."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

if not __package__:  # Run by path: use this checkout, installed or not.
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from experiments.common.cli import run_script
from experiments.grammars import BUILT_IN_GRAMMARS, load_grammar
from experiments.sessions import simulate_sessions

__all__: list[str] = []


def _main(
    grammar: Annotated[
        list[str], Option(help=f"{', '.join(BUILT_IN_GRAMMARS)} or a TOML file. Repeatable.")
    ],
    out: Annotated[Path, Option(help="The folder for the session files.")],
    n: Annotated[int, Option(help="Participants for each grammar.")] = 15,
    seed: Annotated[int, Option(help="The same seed gives the same cohort.")] = 0,
    blocks: Annotated[int, Option(help="Implicit blocks.")] = 8,
    block_size: Annotated[int, Option(help="Trials in each implicit block.")] = 60,
) -> None:
    """Write session files of simulated participants, marked as simulated.

    \b
    Example:
      python experiments/simulate_sessions.py --grammar A --n 15 --seed 1 --out data/sessions/sim
    """
    for loaded in [load_grammar(name) for name in grammar]:
        paths = simulate_sessions(loaded, n, out, seed=seed, n_blocks=blocks, block_size=block_size)
        print(f"Grammar {loaded.name}: {len(paths)} simulated participants in {out}")


if __name__ == "__main__":
    run_script(_main, "Stopped. The same command finishes the cohort.")
