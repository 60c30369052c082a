"""A model that looks for the labels that it will be scored on finds none, in any command."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from crfbench.baselines.average import Average, ClassPrior
from crfbench.baselines.plain import PlainModel
from crfbench.gnn.classical.propagation import LabelPropagation
from crfbench.store.folder import read_records

GRAPH = "sbm:nodes=200 --seeds 1"
LABELS = "gcrfbc-sample:rows=60,outputs=3 --folds 2"
TARGETS = "gcrf-sample:rows=60,outputs=3 --folds 2"
HYBRID = "hybrid-sample:rows=60,outputs=3 --folds 2"


@dataclass
class Sightings:
    """For each call, the rows whose labels a model found though they were not its to see."""

    in_fit: list[set] = field(default_factory=list)
    in_predict: list[set] = field(default_factory=list)

    def assert_blind(self):
        assert self.in_fit
        assert self.in_predict
        assert not any(self.in_fit)
        assert not any(self.in_predict)


@pytest.fixture
def sightings(monkeypatch):
    """Makes the simplest models look at every label in the data that they are handed."""
    seen = Sightings()

    def spy_on(model):
        fit, predict = model.fit, model.predict

        def prying_fit(self, training):
            seen.in_fit.append(set(training.data.labelled) - {*training.train, *training.validation})
            return fit(self, training)

        def prying_predict(self, data, rows):
            seen.in_predict.append(set(np.intersect1d(data.labelled, rows)))
            return predict(self, data, rows)

        monkeypatch.setattr(model, "fit", prying_fit)
        monkeypatch.setattr(model, "predict", prying_predict)

    for model in (ClassPrior, LabelPropagation, Average, PlainModel):
        spy_on(model)
    return seen


@pytest.mark.parametrize(
    "options",
    [
        f"{GRAPH} --model prior",
        f"{LABELS} --model prior",
        f"{TARGETS} --model mean",
        f"{HYBRID} --model mean",
    ],
)
def test_in_a_run(cli, sightings, options):
    cli(f"run {options}")
    sightings.assert_blind()


@pytest.mark.parametrize(
    "options",
    [f"{GRAPH} --model lp --grid class_mass=true,false", f"{TARGETS} --model ridge --grid l2=0.1,1"],
)
def test_in_the_trials_and_the_winners_of_a_sweep(cli, sightings, tmp_path, options):
    cli(f"sweep {options} --out runs")
    sightings.assert_blind()
    assert len(sightings.in_fit) > len(read_records([tmp_path / "runs"]))


@pytest.mark.parametrize("command", ["eval", "predict"])
@pytest.mark.parametrize("options", [f"{GRAPH} --model prior", f"{TARGETS} --model mean"])
def test_in_a_saved_model(cli, sightings, options, command):
    cli(f"train {options} --save m")
    calls_in_training = len(sightings.in_predict)
    cli(f"{command} m")
    sightings.assert_blind()
    assert len(sightings.in_predict) > calls_in_training
