"""Random finite-state grammars that span the five complexity metrics."""

import numpy as np

from experiments.common.errors import InputError, check_range
from experiments.common.seeding import generator
from experiments.grammars._base import Grammar
from experiments.grammars.finite_state import Arc, FiniteStateGrammar

MAX_GRAMMARS = 999
ALPHABET = "MRTVXJPS"
# Inclusive ranges, on both sides of the paper's two regular grammars.
LETTERS, STATES, SHORTEST, ARCS_PER_STATE = (3, 8), (4, 14), (2, 6), (1.4, 2.6)
# A smaller language is a list to memorise rather than a rule to learn.
MIN_STRINGS = 100
_MAX_LENGTH = 12
_N_TRIES = 2_000


def random_grammars(n_grammars: int, seed: int = 0) -> list[Grammar]:
    """Draw finite-state grammars named R001, R002 and so on.

    Letters, states, shortest length and arcs per state are drawn uniformly. Each grammar is
    deterministic and minimal, so its counts describe its language and not the way it is written.
    A grammar depends on the seed and its number alone.

    Examples
    --------
    >>> [grammar.name for grammar in random_grammars(2)]
    ['R001', 'R002']
    """
    check_range("The number of random grammars", n_grammars, 1, MAX_GRAMMARS)
    return [_draw_grammar(number, seed) for number in range(1, n_grammars + 1)]


def _draw_grammar(number: int, seed: int) -> Grammar:
    rng = generator(seed, "random grammar", number)
    while True:  # Sizes that no grammar seems to have are drawn again.
        n_letters, n_states = (
            int(rng.integers(*span, endpoint=True)) for span in (LETTERS, STATES)
        )
        shortest = int(rng.integers(SHORTEST[0], min(SHORTEST[1], n_states - 1), endpoint=True))
        n_arcs = round(n_states * rng.uniform(*ARCS_PER_STATE))
        for _ in range(_N_TRIES):
            moves, accepting = _draw_automaton(n_letters, n_states, n_arcs, shortest, rng)
            if not _is_minimal(moves, accepting):
                continue
            arcs = (Arc(str(s), ALPHABET[x], str(moves[s, x])) for s, x in np.argwhere(moves >= 0))
            try:
                grammar = FiniteStateGrammar(
                    f"R{number:03d}",
                    f"Random grammar {number} of seed {seed}",
                    arcs=tuple(sorted(arcs)),
                    start="0",
                    accepting=tuple(sorted(map(str, np.flatnonzero(accepting)))),
                    length_limits=(1, _MAX_LENGTH),
                )
            except InputError:
                continue
            if len(grammar.letters) == n_letters and sum(grammar._counts) >= MIN_STRINGS:
                return grammar


def _draw_automaton(
    n_letters: int, n_states: int, n_arcs: int, shortest: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Targets (n_states, n_letters), −1 where there is no arc, and accepting flags (n_states,)."""
    moves = np.full((n_states, n_letters), -1)
    depth = np.zeros(n_states, int)
    # A chain to the nearest accepting state, then a tree that reaches all the others.
    for state in range(1, n_states):
        free = np.argwhere(moves[:state] < 0)
        origin, letter = rng.choice(free[free[:, 0] == state - 1] if state <= shortest else free)
        moves[origin, letter], depth[state] = state, depth[origin] + 1
    for origin, letter in rng.permutation(np.argwhere(moves < 0))[: n_arcs - n_states + 1]:
        # No short cuts, which would lower the shortest length.
        moves[origin, letter] = rng.choice(np.flatnonzero(depth <= depth[origin] + 1))
    accepting = (depth >= shortest) & (rng.random(n_states) < 0.5)
    accepting[shortest] = True
    return moves, accepting


def _is_minimal(moves: np.ndarray, accepting: np.ndarray) -> bool:
    """Moore's refinement: no state may equal another, or the dead state that −1 points to."""
    moves = np.vstack([moves, np.full(moves.shape[1], -1)])
    classes = np.append(accepting, False).astype(int)
    while True:
        signatures = np.column_stack([classes, classes[moves]])
        finer = np.unique(signatures, axis=0, return_inverse=True)[1].ravel()
        if finer.max() == classes.max():
            return bool(finer.max() == len(accepting))
        classes = finer
