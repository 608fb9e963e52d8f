"""The learners that Alamia et al. ask about. Released columns, such as distance_ff, name them."""

from collections.abc import Iterable

FF, RNN = PAIR = ("ff", "rnn")
# Its curve stands beside every search.
BIGRAM = "bigram"
_WORDS = {FF: "feedforward", RNN: "recurrent"}


def in_words(learner: str) -> str:
    return _WORDS.get(learner, learner)


def in_order(learners: Iterable[str]) -> list[str]:
    """Each once, with the paper's two first."""
    return sorted({*learners}, key=lambda name: (name not in PAIR, name))
