"""A user's file: public imports only."""

import os

import torch

from modeling.grammar import Learner, TorchLearner


class Net(torch.nn.Module):
    def __init__(self, n_letters, width=8):
        super().__init__()
        self.gru, self.out = (
            torch.nn.GRU(n_letters, width, batch_first=True),
            torch.nn.Linear(width, 1),
        )
        self.dropout = torch.nn.Dropout(0.1)

    def forward(self, letters, lengths):
        if os.environ.get("BREAK_THE_GRU"):
            raise KeyError("a slip")
        states, _ = self.gru(letters)
        return self.out(self.dropout(states[torch.arange(len(lengths)), lengths - 1]))[:, 0]


class FirstLetter(Learner):
    """Says what the last string with this first letter was."""

    name, grid, deterministic = "first letter", {"trust": [0.7, 0.9]}, True

    def start(self, material, rng, trust):
        return _Initials(trust)


class _Initials:
    def __init__(self, trust):
        self.trust, self.p = trust, {}

    def learn(self, strings, grammatical):
        self.p[strings[0][0]] = self.trust if grammatical[0] else 1 - self.trust

    def p_grammatical(self, strings):
        return [self.p.get(string[0], 0.5) for string in strings]


gru = TorchLearner("gru", Net, grid={"rate": [0.03], "width": [4, 8]}, n_seeds=1)
