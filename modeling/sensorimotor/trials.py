"""Batches of trials as tensors: inputs, targets and the loss mask."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import pi

import torch
from torch import Tensor

from experiments.common.errors import InputError, check_range
from experiments.common.seeding import generator
from experiments.tasks import TASKS
from experiments.tasks.table import find_task
from modeling.sensorimotor._confidence import ConfidenceCells
from modeling.sensorimotor._stimuli import DRAWS_A_TRIAL, N_STEPS, Stimuli, Tables, draw_stimuli

RING = 32
N_INPUTS, N_OUTPUTS = 1 + 2 * RING, 1 + RING
STEP_MS = 20
_REST, _HEIGHT = 0.05, 0.8
_GRACE_STEPS = 5
_RESPONSE_WEIGHTS = (10, 5)  # Of fixation and of the ring.


@dataclass(frozen=True)
class Trials:
    """A batch. Unit 0 is fixation; unit i of a ring prefers the direction 2πi/32.

    Attributes
    ----------
    tasks : (n_trials,) positions in `experiments.tasks.TASKS`
    inputs : (n_steps, n_trials, 65) fixation, then a ring for each modality
    targets, mask : (n_steps, n_trials, 33) fixation, then one ring; and their weight in the loss
    respond, answer : (n_trials,) whether a response is due, and in which direction
    response_step : (n_trials,) the first of the response epoch, counted in steps of 20 ms
    """

    tasks: Tensor
    inputs: Tensor
    targets: Tensor
    mask: Tensor
    respond: Tensor
    answer: Tensor
    response_step: Tensor

    @property
    def stride(self) -> int:
        """How many steps of 20 ms one step stands for."""
        return N_STEPS // len(self.inputs)


def make_trials(
    tasks: str | Sequence[str], n_trials: int, *, seed: int = 0, noise: bool = True, stride: int = 1
) -> Trials:
    """Draw `n_trials` of each task, in 150 steps of 20 ms.

    With a `stride` of 3, each step is the mean of three, as in the `quick` recipe.

    Examples
    --------
    >>> make_trials("DMS", 8).inputs.shape
    torch.Size([150, 8, 65])
    """
    check_range("n_trials", n_trials, 1, 10_000)
    names = [find_task(name).name for name in ([tasks] if isinstance(tasks, str) else tasks)]
    source = TrialSource(stride, ConfidenceCells.by_ratio(), "cpu")
    return source.draw(source.ids(names).repeat_interleave(n_trials), source.generator(seed), noise)


class TrialSource:
    # Set where a GPU must get the very numbers that the CPU gets.
    host_noise = False

    def __init__(self, stride: int, cells: ConfidenceCells, device: str) -> None:
        if stride not in (1, 2, 3, 5):
            raise InputError(f"The stride must be 1, 2, 3 or 5; got {stride}.")
        self.stride, self.cells, self.device = stride, cells, device
        self.tables = Tables([*TASKS.values()], cells, device)
        self.starts = torch.arange(0, N_STEPS, stride, device=device).view(-1, 1)

    def ids(self, names: Sequence[str]) -> Tensor:
        return torch.tensor([[*TASKS].index(name) for name in names], device=self.device)

    def generator(self, seed: int, *identity: str | int) -> torch.Generator:
        """On the host, so that every device gets the same trials."""
        return torch.Generator().manual_seed(int(generator(seed, *identity).integers(2**63)))

    def own(self, generator: torch.Generator) -> torch.Generator:
        """For the input noise of training, which the host could not draw fast enough for a GPU."""
        if self.host_noise or self.device in ("cpu", "meta"):
            return generator
        return torch.Generator(self.device).manual_seed(generator.initial_seed())

    def uniforms(self, n_trials: int, generator: torch.Generator) -> Tensor:
        return torch.rand(DRAWS_A_TRIAL * n_trials + self.tables.n_tasks, generator=generator)

    def normal(self, n_trials: int, generator: torch.Generator) -> Tensor:
        shape = (len(self.starts), n_trials, N_INPUTS)
        return torch.randn(shape, generator=generator, device=generator.device).to(self.device)

    def draw(self, tasks: Tensor, generator: torch.Generator, noise: bool = True) -> Trials:
        return self.render(tasks, self.stimuli(tasks, generator), generator, noise)

    def stimuli(self, tasks: Tensor, generator: torch.Generator) -> Stimuli:
        uniforms = self.uniforms(len(tasks), generator).to(self.device)
        return draw_stimuli(self.tables, tasks[None], uniforms[None])

    def render(
        self, tasks: Tensor, stimuli: Stimuli, generator: torch.Generator, noise: bool
    ) -> Trials:
        # Drawn even if unwanted, so that later draws are the same either way.
        return self.compose(tasks, stimuli, self.normal(len(tasks), generator), noise)

    def compose(self, tasks: Tensor, stimuli: Stimuli, normal: Tensor, noise: bool) -> Trials:
        """The inputs are built in the place of `normal`."""
        before = 1 - self.share_from(stimuli.response_step)
        scored = self.share_from(stimuli.response_step + _GRACE_STEPS)
        inputs = self._inputs(stimuli, normal, noise)
        inputs[..., 0] = torch.where(stimuli.keeps_fixation, 1, before)
        # Over several steps, the target is their mean as the mask weighs them.
        fixation, ring = (before + weight * scored for weight in _RESPONSE_WEIGHTS)
        holding = before / fixation.clamp(min=1e-9)
        responding = (1 - before / ring.clamp(min=1e-9)) * stimuli.respond
        targets = [_HEIGHT * holding[..., None], responding[..., None] * hill(stimuli.answer)]
        mask = [fixation[..., None], ring[..., None].expand(-1, -1, RING)]
        return Trials(
            tasks,
            inputs,
            torch.cat(targets, -1).add_(_REST),
            torch.cat(mask, -1),
            stimuli.respond,
            stimuli.answer,
            stimuli.response_step,
        )

    def share_from(self, step: Tensor) -> Tensor:
        """How much (n_steps, *step.shape) of each of our steps lies at or after `step`."""
        late = (self.starts + self.stride - step.flatten()) / self.stride
        return late.clamp(0, 1).view(-1, *step.shape)

    def _inputs(self, stimuli: Stimuli, inputs: Tensor, noise: bool) -> Tensor:
        inputs *= stimuli.noise[:, None] * (noise / self.stride**0.5)
        on = (self.share_from(stimuli.onset) - self.share_from(stimuli.offset)) * stimuli.strength
        rings, hills = torch.unflatten(inputs[..., 1:], -1, (2, RING)), hill(stimuli.direction)
        for stimulus in range(2):
            rings.addcmul_(on[..., stimulus, None], hills[:, :, stimulus])
        return inputs


def preferred(device: torch.device) -> Tensor:
    return torch.arange(RING, device=device) * (2 * pi / RING)


def angle_between(first: Tensor, second: Tensor) -> Tensor:
    return ((first - second + pi) % (2 * pi) - pi).abs()


def hill(direction: Tensor) -> Tensor:
    """A ring's activity (..., 32) for a stimulus of strength 1."""
    distance = angle_between(direction[..., None], preferred(direction.device))
    return _HEIGHT * torch.exp(-0.5 * (12 * distance / pi) ** 2)
