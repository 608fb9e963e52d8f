"""A picture of one trial."""

from math import degrees

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor

from experiments.common.errors import check_range
from experiments.tasks import TASKS
from modeling.sensorimotor._stimuli import N_STEPS
from modeling.sensorimotor.scoring import score_trials
from modeling.sensorimotor.trials import RING, STEP_MS, Trials


def plot_trial(trials: Trials, index: int = 0, outputs: Tensor | None = None) -> Figure:
    """The inputs and target of one trial of a batch, and a network's `outputs` on that batch.

    `outputs` is (n_steps, n_trials, 33), like the targets.
    """
    check_range("The trial's index", index, 0, len(trials.tasks) - 1)
    inputs, target = (t[:, index].cpu().numpy() for t in (trials.inputs, trials.targets))
    rings = {
        "Modality 1": inputs[:, 1 : 1 + RING],
        "Modality 2": inputs[:, 1 + RING :],
        "Target": target[:, 1:],
    }
    fixation = {"input": inputs[:, 0], "target": target[:, 0]}
    due = (
        f"respond at {degrees(trials.answer[index]):.0f}°" if trials.respond[index] else "withhold"
    )
    title = f"{[*TASKS][int(trials.tasks[index])]}: {due}"
    if outputs is not None:
        output = outputs[:, index].detach().cpu().numpy()
        rings["Output"], fixation["output"] = output[:, 1:], output[:, 0]
        loose, strict = score_trials(trials, outputs)[:, index]
        title += "; " + ("correct" if strict else "correct, but not strictly" if loose else "wrong")

    figure = Figure((6.5, 1.5 + 1.15 * len(rings)), layout="constrained")
    top, *rows = figure.subplots(
        1 + len(rings), sharex=True, height_ratios=[0.6] + [1] * len(rings)
    )
    times = np.linspace(0, N_STEPS * STEP_MS / 1000, len(inputs) + 1)
    for (name, values), colour, style in zip(
        fixation.items(), ("0.6", "black", "#d55e00"), ("-", ":", "-"), strict=False
    ):
        top.stairs(values, times, baseline=None, color=colour, linestyle=style, label=name)
    top.set(title=title, ylabel="Fixation", ylim=(-0.1, 1.1))
    top.legend(loc="lower left", ncols=3, frameon=False, fontsize=8)
    directions = (np.arange(RING + 1) - 0.5) * 360 / RING
    for axes, (name, ring) in zip(rows, rings.items(), strict=True):
        image = axes.pcolormesh(
            times, directions, ring.T, vmin=0, vmax=1.2, cmap="magma", rasterized=True
        )
        axes.axvline(
            float(trials.response_step[index]) * STEP_MS / 1000, color="white", lw=0.8, ls="--"
        )
        axes.set_yticks([0, 180, 350], ["0°", "180°", "350°"])
        axes.set_ylabel(name)
    rows[-1].set_xlabel("Seconds; the response epoch begins at the dashed line")
    figure.colorbar(image, ax=rows, label="Activity", aspect=30)
    return figure
