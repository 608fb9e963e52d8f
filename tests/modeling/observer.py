"""An ideal observer, written apart from the generator.

It sees one trial's noise-free inputs and the task's name, and knows the tasks' definitions.
"""

import numpy as np

ANGLES = np.arange(32) * 2 * np.pi / 32


def gap(a, b):
    return np.abs(np.angle(np.exp(1j * (a - b))))


def bumps(ring):
    """(direction, strength) of each hill, from the parabola that a Gaussian's logarithm is."""
    found = []
    for i in np.flatnonzero((ring > np.roll(ring, 1)) & (ring >= np.roll(ring, -1)) & (ring > 0.1)):
        left, top, right = np.log(ring[[i - 1, i, (i + 1) % 32]])
        shift = (left - right) / (2 * (left - 2 * top + right))
        height = np.exp(top - (left - right) * shift / 4)
        found.append(((ANGLES[i] + shift * ANGLES[1]) % (2 * np.pi), height / 0.8))
    return found


def events(inputs):
    """For each modality, its stimuli in order of time: (direction, strength, onset, duration)."""
    seen = []
    for rings in (inputs[:, 1:33], inputs[:, 33:]):
        edges = np.flatnonzero(np.diff(rings.max(1) > 0.1, prepend=False, append=False))
        spans = edges.reshape(-1, 2)
        seen.append([(*bump, on, off - on) for on, off in spans for bump in bumps(rings[on])])
    return seen


def observe(task, inputs):
    """The direction to respond in, or None to withhold."""
    modalities = [stimuli for stimuli in events(inputs) if stimuli]
    assert len(modalities) == (2 if "Mod" in task or "Multi" in task else 1)
    if "Mod" in task:
        modalities = [modalities[int(task[-1]) - 1]]
    stimuli = np.array(modalities)  # (modality, stimulus, property)
    directions, strengths, durations = stimuli[0, :, 0], *stimuli.sum(0).T[[1, 3]]
    anti = "Anti" in task
    if "Go" in task:
        (direction,) = directions
        return direction + np.pi * anti
    first, second = directions
    if task in ("DMS", "DNMS", "DMC", "DNMC"):
        match = (
            gap(first, second) < 0.01 if task.endswith("S") else (first < np.pi) == (second < np.pi)
        )
        return (None if match else second) if "N" in task else (first if match else None)
    if "DM" in task:
        if len(stimuli) == 2 and gap(first, stimuli[1, 0, 0]) > 0.1:
            strengths = stimuli[0, :, 1] + stimuli[1, ::-1, 1]
        return directions[strengths.argmin() if anti else strengths.argmax()]
    named = int("COMP2" in task or "Dur2" in task)
    sizes = strengths if "COMP" in task else durations
    assert abs(sizes[0] - sizes[1]) > 0.05
    return directions[named] if (sizes[named] > sizes[1 - named]) != anti else None
