from itertools import combinations

import pytest

from experiments import InputError
from experiments.grammars import random_grammars
from experiments.grammars.definition import build_grammar

GRAMMARS = random_grammars(30)


def test_a_grammar_follows_from_its_seed_and_number_alone():
    assert random_grammars(3) == GRAMMARS[:3]
    assert random_grammars(1, seed=1)[0].arcs != GRAMMARS[0].arcs
    assert all(build_grammar(g.to_dict(), "stored") == g for g in GRAMMARS)


def test_they_span_both_sides_of_the_papers_two_grammars():
    a_and_b = dict(letters=(4, 5), states=(5, 10), transitions=(8, 20), bigrams=(10, 22))
    for metric, (low, high) in a_and_b.items():
        values = [getattr(grammar.complexity(), metric) for grammar in GRAMMARS]
        assert min(values) <= low and max(values) > high
    assert {grammar.complexity().shortest for grammar in GRAMMARS} == {2, 3, 4, 5, 6}


def test_no_two_states_accept_the_same_endings():
    """Searches pairs of states for an ending that tells them apart; None is a dead end."""
    for grammar in GRAMMARS:
        step = {(arc.origin, arc.letter): arc.target for arc in grammar.arcs}
        assert len(step) == len(grammar.arcs)
        for start in combinations([*grammar.states, None], 2):
            pairs = [start]
            for a, b in pairs:
                moved = {(step.get((a, x)), step.get((b, x))) for x in grammar.letters}
                pairs += moved - set(pairs)
            assert any((a in grammar.accepting) != (b in grammar.accepting) for a, b in pairs)


def test_too_many_are_refused():
    with pytest.raises(InputError, match="from 1 to 999"):
        random_grammars(1000)
