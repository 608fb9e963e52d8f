"""How familiar a string is, given the grammatical strings that were trained on."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import extractOne


def chunks(string: str) -> list[str]:
    """Every bigram and trigram, repeats included."""
    return [string[i : i + n] for n in (2, 3) for i in range(len(string) - n + 1)]


def familiarity(
    strings: Sequence[str], training: Sequence[str], is_training: Sequence[bool]
) -> pd.DataFrame:
    """Chunk strength, chunk novelty and edit distance of each string.

    Chunk strength is the mean count, in `training`, of the string's chunks; novelty is the
    share of them that never occur there; the distance is Levenshtein's to the nearest
    training string. Where `is_training`, the string is itself one of `training`, and is
    compared with the others.
    """
    counts = Counter(chunk for string in training for chunk in chunks(string))
    copies = Counter(training)
    distinct = list(copies)

    def describe(string: str, left_out: bool) -> tuple[float, float, float]:
        if len(training) == left_out:
            return np.nan, np.nan, np.nan
        own = Counter(chunks(string) if left_out else [])
        frequencies = np.array([counts[chunk] - own[chunk] for chunk in chunks(string)])
        distance = 0.0
        if copies[string] == left_out:
            others = [other for other in distinct if other != string]
            distance = extractOne(string, others, scorer=Levenshtein.distance)[1]
        if not frequencies.size:
            return np.nan, np.nan, distance
        return frequencies.mean(), (frequencies == 0).mean(), distance

    cases = list(zip(strings, is_training, strict=True))
    described = {case: describe(*case) for case in set(cases)}
    columns = ["chunk_strength", "chunk_novelty", "edit_distance"]
    table = pd.DataFrame([described[case] for case in cases], columns=columns)
    return table.astype({"edit_distance": "Int64"})
