"""Strings as a tree of their prefixes.

A recurrent network's state depends only on the letters so far, so strings that begin alike
share their first steps. Computing each prefix once is exact, and needs no padding.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class PrefixTree:
    """Nodes are numbered level by level; level t holds the prefixes of t + 1 letters.

    Attributes
    ----------
    letters : (n_nodes, n_letters)
        Each node's last letter, one-hot.
    sizes : list of int
        Nodes in each level.
    parents : for each level but the first, (size,) or None
        Each node's parent within the level before; None where node i continues node i.
    ends : (n_strings,)
        The node that spells each whole string.
    """

    letters: Tensor
    sizes: list[int]
    parents: list[Tensor | None]
    ends: Tensor


def build_prefix_tree(strings: Sequence[str], alphabet: str, like: Tensor) -> PrefixTree:
    """Build the tree on the device, and in the precision, of `like`."""
    # Longest first: once the strings have parted ways, each level is a slice of the last.
    longest_first = sorted(strings, key=len, reverse=True)
    levels: list[dict[str, int]] = [{} for _ in longest_first[0]]
    for string in longest_first:
        for length, level in enumerate(levels[: len(string)], start=1):
            level.setdefault(string[:length], len(level))
    parents: list[Tensor | None] = []
    for above, level in pairwise(levels):
        indices = [above[prefix[:-1]] for prefix in level]
        is_slice = indices == list(range(len(level)))
        parents.append(None if is_slice else torch.tensor(indices, device=like.device))
    nodes = {prefix: i for i, prefix in enumerate(prefix for level in levels for prefix in level)}
    one_hot = np.eye(len(alphabet))[[alphabet.index(prefix[-1]) for prefix in nodes]]
    return PrefixTree(
        letters=torch.from_numpy(one_hot).to(like),
        sizes=[len(level) for level in levels],
        parents=parents,
        ends=torch.tensor([nodes[string] for string in strings], device=like.device),
    )
