"""How well other networks do a task when a speaker has described it."""

from collections.abc import Collection

import numpy as np
import pandas as pd
import torch

from experiments.common.seeding import generator
from experiments.tasks.instructions import TRAINING
from modeling.production._describing import NOVEL
from modeling.production._networks import Stored
from modeling.production._plan import Speaker
from modeling.sensorimotor.batches import take
from modeling.sensorimotor.scoring import SCORES
from modeling.sensorimotor.testing import mean_scores, outputs_of

ITSELF, ALL_TASKS, HELD_OUT, FAMILY = "itself", "all tasks", "task held out", "family held out"


def shared_tasks(speaker: Speaker, partner: Stored) -> list[str]:
    """A partner with held-out tasks is tested on those alone."""
    if partner.variant != speaker.network.variant:
        return []
    return [task for task in speaker.tasks if task in (partner.held_out or speaker.tasks)]


def follow(
    speaker: Speaker,
    condition: str,
    partner: Stored,
    said: pd.DataFrame,
    vectors: dict[str, list[list[float]]],
) -> dict[str, pd.DataFrame]:
    """Whatever a partner is given, it gets the same trials, in a batch of their own."""
    tasks, n_trials = shared_tasks(speaker, partner), speaker.recipe.partner_trials
    ours = partner.instructions[partner.instructions["set"] == TRAINING]
    texts = sorted({*said["sentence"][said["task"].isin(tasks)], *ours["instruction"]})
    learner, source = speaker.load(texts, partner)
    values = learner.network.embed(learner.features([], texts))
    place, rows = {text: index for index, text in enumerate(texts)}, []
    for task in tasks:
        own = said[said["task"] == task]
        own = own.loc[own.index.repeat(own["n"])]
        example = own["sentence"].mode()[0]
        sentences: dict[str, Collection[str]] = {
            "any": own["sentence"],
            "novel": own["sentence"][own["matches"] == NOVEL],
            "example": [example],
            "instructions": ours["instruction"][ours["task"] == task],
        }
        given = {
            kind: take(values, [place[text] for text in options])
            for kind, options in sentences.items()
            if len(options)
        } | {"vectors": torch.tensor(vectors[task], device=speaker.device)}
        identity = *speaker.identity, "partner", partner.holdout, partner.seed, task
        trials = source.draw(source.ids([task] * n_trials), source.generator(*identity))
        for kind, options in given.items():
            rng = generator(*identity, kind)
            # Equally often, as near as can be.
            order = rng.permutation(np.resize(rng.permutation(len(options)), n_trials))
            scores = mean_scores(trials, outputs_of(learner, take(options, order), trials))
            rows.append((task, kind, *scores, n_trials, example * (kind == "example")))
    table = pd.DataFrame(rows, columns=["task", "given", *SCORES, "n_trials", "sentence"])
    who = {
        "held_out_of": condition,
        "partner": _kind(speaker.network, partner),
        "partner_holdout": partner.holdout,
        "partner_seed": str(partner.seed),
    }
    return {"partners": speaker.labelled(table, **who)}


def _kind(speaker: Stored, partner: Stored) -> str:
    # The same seed in another precision is no other network.
    if partner.name == speaker.name:
        return ITSELF
    if not partner.held_out:
        return ALL_TASKS
    return HELD_OUT if partner.holdout.isdecimal() else FAMILY
