"""A network's stored activity, reduced to the small tables that a report is made from."""

import hashlib
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from analysis.bayes.integration import Array
from analysis.instructed._decoding import CrossDecoding, Pair, cross_decode, harder_null, p_value
from analysis.instructed.files import BOTH_NULLS, PERMUTATION_ONLY
from analysis.instructed.similarity import similarity_tables
from experiments.common.files import replacing
from experiments.common.seeding import generator
from experiments.tasks import TASKS
from experiments.tasks.structure import dichotomies, triple

SENSORIMOTOR, EMBEDDING = "sensorimotor", "embedding"
# The last three are for figures, so they are filled for one network of each kind.
EXAMPLE_TABLES = ("similarity_maps", "components", "tuning")
TABLES = ("ccgp", "similarity", *EXAMPLE_TABLES)
N_NULL = 199
_N_POINTS = 25
# For each task, (n_trials or n_sentences, n_units).
Layer = Mapping[str, Array]


def geometry_tables(path: Path, example: bool) -> dict[str, pd.DataFrame]:
    """Each of TABLES, from a network's activity.npz."""
    with np.load(path) as file:
        stored = dict(file)
    tasks, held_out, owners = (
        stored[name].tolist() for name in ("tasks", "held_out", "instruction_tasks")
    )
    language = {str(n): states for n, states in enumerate(stored["layers"], start=1)}
    language[EMBEDDING] = stored[EMBEDDING]
    layers: dict[str, Layer] = {
        name: {task: states[np.equal(owners, task)].astype(float) for task in tasks}
        for name, states in language.items()
    }
    active = dict(zip(tasks, stored[SENSORIMOTOR].astype(float), strict=True))
    swapped = dict(zip(held_out, stored["swapped"].astype(float), strict=True))
    condition = "zero_shot" if held_out else "trained"
    with threadpool_limits(1):
        scores = [
            task_ccgp(layer, held_out or tasks).assign(condition=condition, layer=name)
            for name, layer in (layers | {SENSORIMOTOR: active}).items()
        ] + [
            task_ccgp(active | {task: trials}, [task]).assign(
                condition="swapped", layer=SENSORIMOTOR
            )
            for task, trials in swapped.items()
        ]
        similarity, maps = similarity_tables(layers)
        tuning = dict(zip(tasks, stored["tuning"].astype(float), strict=True))
        figures = (
            maps,
            pd.concat(_components(active, held_out)),
            pd.concat(_tuning_curves(tuning, stored["directions"], held_out)),
        )
    table = pd.concat(scores)
    table = table[["condition", "layer", *table.columns[:-2]]]
    tables = (table, similarity, *(rows.head(len(rows) * example) for rows in figures))
    return dict(zip(TABLES, tables, strict=True))


def task_ccgp(layer: Layer, tasks: list[str]) -> pd.DataFrame:
    """For each task and dichotomy, the mean of the scores whose training or test pair holds it."""
    rows = []
    for dichotomy, pairs in dichotomies().items():
        places = {task: n for n, pair in enumerate(pairs) for task in pair if task in tasks}
        if not places:
            continue
        found = _decoded(dichotomy, [(layer[first], layer[second]) for first, second in pairs])
        for task, place in places.items():
            own = np.arange(len(pairs)) == place
            holding = own[:, None] ^ own
            scores = harder_null(found.scores, holding)
            null = scores[1:].mean(), np.quantile(scores[1:], 0.95), p_value(scores)
            rows.append((task, dichotomy, scores[0], found.cosines[0, 0, holding].mean(), *null))
    columns = ["task", "dichotomy", "ccgp", "parallelism", "null_mean", "null_high", "p"]
    return pd.DataFrame(rows, columns=columns).assign(p_null=BOTH_NULLS)


def _decoded(dichotomy: str, activity: list[Pair]) -> CrossDecoding:
    """A frozen encoder's layers take most of the time, and are the same in all its networks."""
    sides = [side for pair in activity for side in pair]
    kept = _shelf(dichotomy, *((s.shape, hashlib.sha256(s.tobytes()).digest()) for s in sides))
    if not kept:
        kept.append(cross_decode(activity, N_NULL, generator(0, "ccgp", dichotomy)))
    return kept[0]


@lru_cache(maxsize=256)
def _shelf(*_identity: object) -> list[CrossDecoding]:
    return []


def mark_old_p(path: Path) -> None:
    """Give `p_null` to a ccgp.csv that was stored without it. Every other cell stays as it is."""
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    if "p_null" not in table:
        table.insert([*table].index("p") + 1, "p_null", PERMUTATION_ONLY)
        with replacing(path) as scratch:
            table.to_csv(scratch, index=False, lineterminator="\n")


def _quartets(held_out: list[str]) -> dict[str, list[str]]:
    """Each held-out task, or else each family's first, with the three that it is composed of."""
    firsts = {task.family: name for name, task in reversed([*TASKS.items()])}
    chosen = held_out or sorted(firsts.values(), key=[*TASKS].index)
    return {name: [name, *triple(TASKS[name])] for name in chosen}


def _components(layer: Layer, held_out: list[str]) -> Iterator[pd.DataFrame]:
    from sklearn.decomposition import PCA

    for panel, tasks in _quartets(held_out).items():
        with np.errstate(invalid="ignore"):  # A dead network has no variance to share.
            pca = PCA(2, svd_solver="full").fit(np.concatenate([layer[task] for task in tasks]))
        for task in tasks:
            points = pd.DataFrame(pca.transform(layer[task][:_N_POINTS]), columns=["pc1", "pc2"])
            yield points.assign(
                panel=panel,
                task=task,
                held_out=task in held_out,
                variance=pca.explained_variance_ratio_.sum(),
            )[["panel", "task", "held_out", "pc1", "pc2", "variance"]]


def _tuning_curves(tuning: Layer, directions: Array, held_out: list[str]) -> Iterator[pd.DataFrame]:
    """The unit whose tuning differs most among a panel's other tasks: its first has no say."""
    for panel, tasks in _quartets(held_out).items():
        curves = np.array([tuning[task] for task in tasks[1:] or tasks])
        unit = int((curves - curves.mean(1, keepdims=True)).var(0).mean(0).argmax())
        for task in tasks:
            columns = {"panel": panel, "task": task, "held_out": task in held_out, "unit": unit}
            yield pd.DataFrame(
                columns | {"direction": directions, "activity": tuning[task][:, unit]}
            )
