"""Which learner explains the participants, judged answer by answer."""

__all__: list[str] = []
