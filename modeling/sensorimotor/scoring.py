"""Was a trial done correctly? The authors' score, and a stricter one."""

from math import pi

import torch
from torch import Tensor

from modeling.sensorimotor.trials import Trials, angle_between, preferred

SCORES = ("accuracy", "strict_accuracy")
_QUIET, _LOUD = 0.15, 0.6
_QUIET_STEPS = (144, 148)


def score_trials(trials: Trials, outputs: Tensor, n_batches: int = 1) -> Tensor:
    """Whether each trial counts (2, n_trials) for `accuracy` and for `strict_accuracy`.

    In the authors' score, one strong response opens the gate for all of a task's trials in the
    batch, and fixation need not be released. The strict score asks both of the trial itself.
    `outputs` is (n_steps, n_trials, 33), in which a stack's batches lie side by side.
    """
    stride, fixation, ring = trials.stride, outputs[..., 0], outputs[-1, :, 1:]
    ends = stride * torch.arange(1, len(outputs) + 1, device=outputs.device)
    held = ((fixation > 0.5) | (ends[:, None] > trials.response_step)).all(0)
    late = outputs[_QUIET_STEPS[0] // stride : _QUIET_STEPS[1] // stride + 1]
    quiet = late.amax((0, 2)) < _QUIET

    angles, peak = preferred(outputs.device), ring.amax(1)
    direction = torch.atan2((ring * angles.sin()).sum(1), (ring * angles.cos()).sum(1))
    tasks, loud = trials.tasks.view(n_batches, 1, -1), (peak > _LOUD).view(n_batches, 1, -1)
    gate = ((tasks.mT == tasks) & loud).any(2).flatten()
    aimed = gate & (angle_between(direction, trials.answer) < pi / 5)
    committed = aimed & (fixation[-1] < 0.5) & (peak > _QUIET)
    return held & torch.where(trials.respond, torch.stack([aimed, committed]), quiet)
