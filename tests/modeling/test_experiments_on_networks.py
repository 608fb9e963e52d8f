"""The scripts in benchmarks/ whose tables the instructed results cite."""

from functools import partial
from unittest.mock import Mock

import pandas as pd
import pytest
import torch

from benchmarks.instructed_ablation import ablated
from benchmarks.instructed_low_scores import scores_when_told, with_family_row
from benchmarks.instructed_parts import add_rows, brisk_plan, changed
from benchmarks.instructed_study import RecordedStudy
from benchmarks.instructed_tuning_control import train_control
from experiments import InputError
from experiments.tasks import TASKS
from modeling.fit_instructed import fit_instructed
from modeling.runs.tensors import read_tensors
from modeling.sensorimotor._plan import start_learner, train
from modeling.sensorimotor._recipe import load_recipe
from modeling.sensorimotor._training import Trainer
from modeling.sensorimotor.batches import Batches
from modeling.sensorimotor.testing import Examiner
from modeling.sensorimotor.update import Updater
from tests.modeling.test_fit_instructed import GROUP_0, TINY, plan


def test_the_family_row_relates_the_matching_tasks_and_no_others():
    rules = start_learner(plan("structure")).rules
    matching = torch.tensor([name in ("DMS", "DNMS", "DMC", "DNMC") for name in TASKS]).float()
    assert (matching @ rules).norm() < 1e-5
    new = with_family_row(rules)
    added = new @ new.T - rules @ rules.T
    torch.testing.assert_close(added, matching.outer(matching), atol=1e-5, rtol=0)


def test_a_silent_network_scores_half_of_the_other_conditional_tasks():
    simple = plan("simple")
    learner = start_learner(simple)
    # Fixation holds while its input is on, and then all is quiet.
    learner.network.forward = lambda _, inputs: (
        torch.nn.functional.pad(18 * inputs[..., :1] - 9, (0, 32), value=-9),
        None,
    )
    assert scores_when_told(simple, learner, "Go") == pytest.approx([30 / 2 / 49] * 2)
    assert scores_when_told(simple, learner, "DMS") == pytest.approx([29 / 2 / 49] * 2)


def test_the_control_gets_the_trials_and_features_of_tuning(tmp_path, monkeypatch):
    bow = plan("bow")
    bow = changed(bow, projection=load_recipe("brisk", "bow").projection)
    frozen, seen, step = train(bow, tmp_path, None, "")[0].network, [], Updater.step
    monkeypatch.setattr(Updater, "step", lambda *given: seen.append(given[1:3]) or step(*given))
    control = train_control(bow, bow.recipe.tuning, tmp_path)
    assert len(seen) == 4 and not torch.equal(control.network.u, frozen.u)
    assert torch.equal(control.network.projection, frozen.projection)
    due = Batches(bow.taught, bow.source(), bow.seed).for_training(
        bow.recipe, bow.recipe.tuning, 3, bow.holdout, "tuning"
    )
    sentences = bow.taught["instruction"][due.sentences].tolist()
    assert torch.equal(seen[3][0], control.features([], sentences))
    assert torch.equal(seen[3][1].inputs, due.trials.inputs)


def test_an_ablation_changes_the_sentences_or_the_projection_and_nothing_else():
    brisk, quick = brisk_plan("bow", 0, "float32"), plan("bow", recipe="quick")
    for whole in (brisk, quick):
        same = ablated(brisk, whole.recipe.name, whole.recipe.sentences, False)
        assert same.recipe == whole.recipe and same.taught.equals(whole.taught)
    framed = ablated(brisk, "brisk", "framed", False)
    assert framed.taught.equals(quick.taught) and framed.n_steps == 6_500
    projected = ablated(brisk, "quick", "framed", True)
    assert projected.n_steps == 9_000 and start_learner(projected).network.projection.shape[1] == 18


def test_a_repeated_experiment_replaces_its_own_rows_alone(tmp_path):
    path = tmp_path / "search.csv"
    for model, rate, scores in [("b", 2e-5, [1, 2]), ("a", 2e-5, [3]), ("b", 1e-4, [4])]:
        add_rows(pd.DataFrame({"score": scores}), {"model": model, "rate": rate}, path)
    add_rows(pd.DataFrame({"score": [5]}), {"model": "b", "rate": 2e-5}, path)
    assert pd.read_csv(path).to_numpy().tolist() == [["a", 2e-5, 3], ["b", 2e-5, 5], ["b", 1e-4, 4]]


@pytest.mark.filterwarnings("ignore:This network counts words")
def test_a_study_keeps_the_test_styles_of_networks_that_read(tmp_path):
    path = tmp_path / "study.toml"
    networks = '[[networks]]\nmodels = ["bow", "simple"]\nholdouts = [0]\n'
    path.write_text(f"recipe = '{TINY}'\nwording = true\n{networks}")
    RecordedStudy(path, tmp_path / "runs").go_on("cpu", 1, False)
    assert [*tmp_path.rglob("wording.csv")] == [tmp_path / "bow_holdout-0_seed-0" / "wording.csv"]
    table = pd.read_csv(tmp_path / "bow_holdout-0_seed-0" / "wording.csv")
    assert table["set"].value_counts().to_dict() == {"varied test": 4 * 50, "framed": 5}
    assert table.query("set == 'framed'")["trained"].eq(0).all()
    assert {*table["task"][table["trained"] == 0]} == {*GROUP_0}


def stopping_study(folder, stops, runs="runs"):
    networks = '[[networks]]\nmodels = ["simple"]\nholdouts = [0]\n'
    (folder / "study.toml").write_text(f"recipe = '{TINY}'\nstops = {stops}\n{networks}")
    return RecordedStudy(folder / "study.toml", folder / runs)


def test_a_study_records_each_stop_and_goes_on_to_later_ones(tmp_path):
    study = partial(stopping_study, tmp_path)

    def recorded(table):
        return pd.read_csv(tmp_path / "simple_holdout-0_seed-0" / f"{table}.csv")

    study([4, 2]).go_on("cpu", 1, False)
    assert recorded("networks")[["steps", "complete"]].to_numpy().tolist() == [[4, 0]]
    assert not study([2, 4]).missing()
    assert study([]).missing()
    # The recipe ends at step 8.
    study([2, 4, 50, 60]).go_on("cpu", 1, False)
    assert not study([2, 4, 50, 60]).missing() and not study([]).missing()
    zero_shot = recorded("stops").query("condition == 'zero_shot'")
    assert zero_shot["steps"].tolist() == [2, 4, 8]
    last = recorded("performance").query("condition == 'zero_shot'")["accuracy"]
    assert zero_shot["accuracy"].iloc[-1] == pytest.approx(last.mean(), abs=1e-5)


def test_a_stopped_network_passes_between_computers_and_repeats_no_step(tmp_path, monkeypatch):
    name, steps, step = "simple_holdout-0_seed-0", [], Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda own: steps.append(own.progress.step) or step(own))
    for stops, computer in [([2], "laptop"), ([4], "cluster"), ([], "laptop")]:
        stopping_study(tmp_path, stops, computer).go_on("cpu", 1, False)
        assert len([*(tmp_path / name).glob("*.safetensors")]) == len(stops)
    assert steps == [*range(8)]
    fit_instructed(tmp_path / "whole", models=["simple"], holdouts=[0], recipe=TINY, device="cpu")
    passed, unbroken = (
        read_tensors(run / "networks" / name / "weights.safetensors")
        for run in (tmp_path / "laptop" / name, tmp_path / "whole")
    )
    torch.testing.assert_close(passed, unbroken, atol=0, rtol=0)


@pytest.mark.parametrize("stops", [[6], []])
def test_a_computer_keeps_the_steps_that_it_has_not_yet_recorded(tmp_path, monkeypatch, stops):
    stopping_study(tmp_path, [2], "laptop").go_on("cpu", 1, False)
    run = tmp_path / "cluster" / "simple_holdout-0_seed-0"
    with monkeypatch.context() as stopped, pytest.raises(KeyboardInterrupt):
        stopped.setattr(Examiner, "performance", Mock(side_effect=KeyboardInterrupt))
        stopping_study(tmp_path, stops, "cluster").go_on("cpu", 1, False)
    assert not (run / "networks.csv").exists()
    monkeypatch.setattr(Trainer, "step", Mock(side_effect=AssertionError("A step was repeated.")))
    stopping_study(tmp_path, stops, "cluster").go_on("cpu", 1, False)
    assert pd.read_csv(tmp_path / run.name / "networks.csv")["steps"].item() == min([*stops, 8])


def test_a_study_neither_takes_nor_changes_a_run_with_other_settings(tmp_path, snapshot):
    name = "simple_holdout-0_seed-0"
    stopping_study(tmp_path, [2], "laptop").go_on("cpu", 1, False)
    (other := tmp_path / "other.toml").write_bytes(TINY.read_bytes())
    fit_instructed(tmp_path / "runs" / name, models=["simple"], holdouts=[0], recipe=other)
    study = stopping_study(tmp_path, [2, 4])
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match="other settings"):
        study.go_on("cpu", 1, False)
    assert snapshot(tmp_path) == before


def test_a_study_says_when_it_cannot_go_on_from_its_last_stop(tmp_path):
    kept = tmp_path / "simple_holdout-0_seed-0"
    stopping_study(tmp_path, [2], "laptop").go_on("cpu", 1, False)
    (kept / "run.json").unlink()
    with pytest.raises(InputError, match="computer that was recording"):
        stopping_study(tmp_path, [2], "cluster").go_on("cpu", 1, False)
    stopping_study(tmp_path, [2], "laptop").go_on("cpu", 1, False)
    (kept / "training.safetensors").unlink()
    with pytest.warns(UserWarning, match="starts again"):
        stopping_study(tmp_path, [4], "cluster").go_on("cpu", 1, False)


def test_wording_is_averaged_over_a_models_own_seeds_and_then_groups(tmp_path):
    path = tmp_path / "study.toml"
    path.write_text('[[networks]]\nmodels = ["bow", "gpt"]\nholdouts = [0, 1]\nseeds = [0, 1]\n')
    assert RecordedStudy(path, None).wording_means().empty
    for model, holdout, seed, score in [
        ("bow", 0, 0, 0.1),
        ("bow", 0, 1, 0.3),
        ("bow", 1, 0, 0.4),
        ("gpt", 1, 0, 0.9),
    ]:
        (folder := tmp_path / f"{model}_holdout-{holdout}_seed-{seed}").mkdir()
        rows = f"set,trained,accuracy,strict_accuracy\nframed,0,{score},0\nframed,1,1,1\n"
        (folder / "wording.csv").write_text(rows)
    means = RecordedStudy(path, None).wording_means()["accuracy"]
    assert means[:, "framed", 0].to_dict() == pytest.approx({"bow": 0.3, "gpt": 0.9})
