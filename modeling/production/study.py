"""The production study of a folder of networks: who speaks, who listens, and the units of work."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from experiments.common.errors import InputError, check_range, warn
from experiments.common.tables import list_names
from modeling.language.cache import fetch
from modeling.production._describing import TABLES, describe
from modeling.production._estimate import seconds_for
from modeling.production._feedback import VALUES, learn_task
from modeling.production._networks import Stored, find_readers, name_in
from modeling.production._partners import follow, shared_tasks
from modeling.production._plan import Speaker
from modeling.production._recipe import load_production_recipe
from modeling.production._results import Descriptions
from modeling.runs.devices import Compute
from modeling.runs.estimate import Estimate
from modeling.runs.folder import Layout, RunFolder, Sharing, look_at_run, open_run
from modeling.runs.jobs import Unit
from modeling.sensorimotor.parity import network_parity

_FEEDBACK = ("feedback", "embeddings")
_SHORT = Sharing(jobs_a_batch=5)


@dataclass(frozen=True)
class Production:
    networks: list[Stored]
    speakers: list[Speaker]
    compute: Compute

    def run(self, progress: bool) -> Descriptions:
        out = self.speakers[0].out
        with open_run(
            out, self._layout(), inputs={}, compute=self.compute, progress=progress
        ) as run:
            for network in {s.network.variant: s.network for s in self.speakers}.values():
                fetch(network.model, network.instructions["instruction"].tolist(), False, progress)
            self._fill(run, "Motor feedback", _FEEDBACK, self._feedback_units(), _SHORT)
            roles = [(s, held, _vectors(run, s)) for s in self.speakers for held in s.conditions]
            units = [
                Unit(role[0].name(role[1]), partial(describe, *role, progress)) for role in roles
            ]
            # Each shows its own progress, which a bar would be drawn over.
            self._fill(replace(run, progress=False), "Speakers", TABLES, units, Sharing())
            units = []
            for speaker, condition, vectors in roles:
                for part in (condition, *speaker.tasks):
                    speaker.checkpoint(part).unlink(missing_ok=True)
                said = run.read(speaker.name(condition), "sentences", text=["sentence"])
                fetch(speaker.network.model, said["sentence"].unique().tolist(), False, progress)
                units += [
                    Unit(
                        _pairing(run, speaker, condition, p),
                        partial(follow, speaker, condition, p, said, vectors),
                    )
                    for p in self._listeners(speaker)
                ]
            self._fill(run, "Partners", ["partners"], units, _SHORT)
            results = Descriptions.read(out)
            run.complete = bool(results.partners["complete"].all())
        if alone := [s.network.name for s in self.speakers if len(self._listeners(s)) == 1]:
            warn(
                f"{list_names(alone)}: no partner. A partner is another network of the same model, "
                "recipe and instructions, with all tasks trained or the described one held out."
            )
        return results

    def estimate(self) -> Estimate:
        first = self.speakers[0]
        run = look_at_run(first.out, self._layout(), self.compute)
        tasks = [unit for unit in self._feedback_units() if not run.has(unit.name, _FEEDBACK)]
        n_rnns = sum(
            not run.has(s.name(held), TABLES) for s in self.speakers for held in s.conditions
        )
        return Estimate(
            n_rnns,
            run.count_jobs(tasks, _SHORT),
            seconds_for(replace(first, device=self.compute.local), len(tasks), n_rnns),
            f"From a few steps, timed on this computer's {self.compute.local}. Failed vectors' "
            "redraws and the partners' tests come on top.",
        )

    def _layout(self) -> Layout:
        """Its other files are named by digests, and a new run is refused a folder with tables."""
        return Layout(self._record(), lambda _: [], network_parity())

    def _record(self) -> dict[str, Any]:
        first = self.speakers[0]
        recipe = first.recipe.model_dump()
        return {
            "study": "production",
            "recipe": recipe,
            "max_steps": first.max_steps,
            "seed": first.seed,
        }

    def _feedback_units(self) -> list[Unit]:
        return [
            Unit(s.name(task), partial(learn_task, s, task))
            for s in self.speakers
            for task in s.tasks
        ]

    def _listeners(self, speaker: Speaker) -> list[Stored]:
        return [network for network in self.networks if shared_tasks(speaker, network)]

    def _fill(
        self, run: RunFolder, label: str, tables: Sequence[str], units: list[Unit], sharing: Sharing
    ) -> None:
        """The tables keep what earlier commands found, unless a network has changed since."""
        keys = {key for network in self.networks for key in (network.key, network.short_key)}
        names = {*map(name_in, keys)}
        earlier = {
            name: Unit(name, dict)
            for name in run.finished(tables)
            if all(key in keys or name_in(key) not in names for key in name.split("+"))
        }
        whole = earlier | {unit.name: unit for unit in units}
        run.fill(label, tables, lambda: (whole[name] for name in sorted(whole)), sharing)


def _pairing(run: RunFolder, speaker: Speaker, condition: str, partner: Stored) -> str:
    """The name of a partner's unit. The first release spelt out the partner's."""
    earlier = speaker.name(condition, partner.key)
    return earlier if run.has(earlier, ["partners"]) else speaker.name(condition, partner.short_key)


def plan_production(
    folder: Path,
    out: Path | None,
    patterns: Sequence[str],
    recipe_name: str | Path,
    max_steps: int | None,
    seed: int,
    compute: Compute,
) -> Production:
    recipe, networks = load_production_recipe(recipe_name), find_readers(folder)
    if max_steps is not None:
        check_range("--max-steps", max_steps, 1, 10**12)
    out = out or folder / "descriptions" / (recipe.name + f"-{max_steps}-steps" * bool(max_steps))
    speakers = [
        Speaker(network, recipe, seed, max_steps, compute.device, out)
        for network in _choose(networks, patterns)
    ]
    return Production(networks, speakers, compute)


def _choose(networks: list[Stored], patterns: Sequence[str]) -> list[Stored]:
    if not patterns:
        return [network for network in networks if not network.held_out] or networks
    chosen: dict[str, Stored] = {}
    for pattern in patterns:
        if not (found := [n for n in networks if fnmatchcase(n.name.lower(), pattern.lower())]):
            names = list_names(network.name for network in networks)
            raise InputError(f"--speaker {pattern!r} matches none of {names}.")
        chosen |= {network.key: network for network in found}
    return [*chosen.values()]


def _vectors(run: RunFolder, speaker: Speaker) -> dict[str, list[list[float]]]:
    """Those that met the criterion, as in the paper. Failures speak only if none did."""
    found = {}
    for task in speaker.tasks:
        passed = run.read(speaker.name(task), "feedback")["passed"] == 1
        rows = run.read(speaker.name(task), "embeddings")[passed | (not passed.any())]
        found[task] = rows[VALUES].to_numpy(float).tolist()
    return found
