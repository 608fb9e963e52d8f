from experiments.sessions.cohort import known_grammar, make_cohort, read_wanted


def read_cohorts(path, grammars, n_trials):
    """The search's view of a sessions folder, with at most one grammar given."""
    trials = read_wanted(path, [grammar.name for grammar in grammars])
    given = grammars[0] if grammars else None
    return [
        make_cohort(known_grammar(rows, given), rows, n_trials)
        for _, rows in trials.groupby("grammar")
    ]
