"""The Production-RNN: from a trial's sensorimotor activity to a sentence."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import torch
from torch import Tensor, nn

from experiments.tasks.instructions import words

PADDING, START, END = range(3)
_MARKS = ("<padding>", "<start>", "<end>")
N_POSITIONS, WORD_WIDTH, DROPOUT = 45, 64, 0.05


def pooled(states: Tensor) -> Tensor:
    """The maximum and the mean over time (n_trials, 2 n_units) of (n_steps, n_trials, n_units)."""
    return torch.cat([states.amax(0), states.mean(0)], 1)


class ProductionRNN(nn.Module):
    """Its GRU has ReLU for tanh, as the sensorimotor one has. It knows the words of `sentences`."""

    centre: Tensor
    scale: Tensor

    def __init__(self, sentences: Sequence[str], n_units: int, rng: np.random.Generator) -> None:
        super().__init__()
        split = [*map(words, sentences)]
        self.vocabulary = [*_MARKS, *sorted({word for sentence in split for word in sentence})]
        self.n_positions = max(N_POSITIONS, max(map(len, split)) + 1)
        self.register_buffer("centre", torch.zeros(2 * n_units))
        self.register_buffer("scale", torch.ones(()))
        self.first = nn.Linear(2 * n_units, n_units)
        self.readout = nn.Linear(n_units, len(self.vocabulary))
        self.embedding = _normal(rng, 1, len(self.vocabulary), WORD_WIDTH)
        self.w = _normal(rng, WORD_WIDTH**-0.5, WORD_WIDTH, 3 * n_units)
        self.u = nn.Parameter(0.5 * torch.eye(n_units).repeat(1, 3))
        self.b, self.c = (_normal(rng, 1, 3 * n_units) for _ in range(2))
        for layer in (self.first, self.readout):
            for weights in layer.parameters():
                bound = layer.in_features**-0.5
                weights.data.copy_(torch.from_numpy(rng.uniform(-bound, bound, weights.shape)))

    def tokens(self, sentences: Sequence[str]) -> Tensor:
        """What is to be said (n_sentences, n_positions): the words, the end, and padding."""
        place = {word: index for index, word in enumerate(self.vocabulary)}
        rows = ([*(place[word] for word in words(text)), END] for text in sentences)
        padded = [row + [PADDING] * (self.n_positions - len(row)) for row in rows]
        return torch.tensor(padded, device=self.u.device)

    def forward(
        self,
        activity: Tensor,
        n_positions: int,
        forced: Tensor | None = None,
        kept: Tensor | int = 1,
    ) -> Tensor:
        """Logits (n_trials, n_positions, n_words) from pooled activity.

        Each position hears the word before: that of `forced`, or else its own best guess.
        `kept` is dropout's mask.
        """
        state = self.first((activity - self.centre) / self.scale * kept).relu()
        heard = torch.addmm(self.b, self.embedding.relu(), self.w)
        word = torch.full((len(state),), START, device=state.device)
        if forced is not None:
            before = torch.cat([word[None], forced.T[: n_positions - 1]])
            states = [state := self._step(x, state) for x in nn.functional.embedding(before, heard)]
            logits: Tensor = self.readout(torch.stack(states, 1))
            return logits
        said = []
        for position in range(n_positions):
            state = self._step(nn.functional.embedding(word, heard), state)
            said.append(self.readout(state))
            word = _best(said[-1], position == 0)
        return torch.stack(said, 1)

    @torch.no_grad()
    def say(self, activity: Tensor) -> list[str]:
        logits = self(activity, self.n_positions)
        chosen = torch.cat([_best(logits[:, :1], True), _best(logits[:, 1:], False)], 1)
        return [
            " ".join(self.vocabulary[word] for word in takewhile(lambda word: word > END, row))
            for row in chosen.tolist()
        ]

    def _step(self, heard: Tensor, state: Tensor) -> Tensor:
        sizes = [2 * state.shape[1], state.shape[1]]
        (gates, new), (own_gates, own_new) = (
            torch.split(part, sizes, 1) for part in (heard, torch.addmm(self.c, state, self.u))
        )
        reset, keep = (gates + own_gates).sigmoid().chunk(2, 1)
        return torch.lerp(torch.addcmul(new, reset, own_new).relu(), state, keep)


def _best(logits: Tensor, first: bool) -> Tensor:
    """A sentence begins with a word, since a partner can make nothing of an empty one."""
    skipped = len(_MARKS) * first
    return logits[..., skipped:].argmax(-1) + skipped


def _normal(rng: np.random.Generator, spread: float, *shape: int) -> nn.Parameter:
    return nn.Parameter(torch.from_numpy(rng.normal(0, spread, shape)).float())
