"""Predictions that cannot be right, and models that end the process, are failed runs."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

import crfbench
from crfbench.data.loading import load
from crfbench.engine.execute import scored
from crfbench.errors import FitError
from crfbench.problem import INDEPENDENT, Prediction
from crfbench.spec import DataSpec

NODES = "sbm:nodes=60,classes=3"
LABELS = "gcrfbc-sample:rows=60,outputs=3"
NUMBERS = "gcrf-sample:rows=60,outputs=3"
THIRDS = np.full((30, 3), 1 / 3)


@pytest.mark.parametrize(
    ("source", "prediction", "reason"),
    [
        (NUMBERS, Prediction(np.zeros((1, 3))), r"shape \(1, 3\), where \(30, 3\)"),
        (NUMBERS, Prediction(np.zeros((30, 1))), r"shape \(30, 1\), where \(30, 3\)"),
        (NUMBERS, Prediction(THIRDS, std=np.ones(3)), "standard deviations have shape"),
        (NUMBERS, Prediction(THIRDS, std=-THIRDS), "negative"),
        (NUMBERS, Prediction(THIRDS * np.nan), "not finite"),
        (NUMBERS, Prediction(THIRDS, null_probability=THIRDS + 1), "between 0 and 1"),
        (LABELS, Prediction(THIRDS * 6), "from 2 to 2"),
        (NODES, Prediction(np.tile([1.5, -0.5, 0], (30, 1))), "from -0.5 to 1.5"),
        (NODES, Prediction(THIRDS / 2), "sum to 0.5"),
        (NODES, Prediction(np.full((30, 2), 0.5)), r"where \(30, 3\)"),
    ],
)
def test_an_impossible_prediction_is_not_scored(source, prediction, reason):
    model = SimpleNamespace(predict=lambda data, rows: prediction)
    with pytest.raises(FitError, match=reason):
        scored(model, load(DataSpec(source=source)), np.arange(30), INDEPENDENT)


class Quitter(GaussianNB):
    def fit(self, features, labels):
        sys.exit(0)


def test_a_model_that_exits_fails_and_the_others_go_on():
    table = crfbench.run(LABELS, ["prior", Quitter], folds=2)
    assert table.failed.tolist() == [0, 2]
    assert table.errors[1] == ["The model called sys.exit(0)."]


@pytest.mark.parametrize("method", ["fit", "predict_proba"])
def test_training_a_model_that_exits_fails_and_saves_nothing(cli, method):
    Path(f"quits_{method}.py").write_text(
        "import sys\nfrom sklearn.naive_bayes import GaussianNB\n"
        f"class Quits(GaussianNB):\n    def {method}(self, *arguments):\n        sys.exit(0)\n"
    )
    result = cli(f"train {NODES} --model quits_{method}.py:Quits --save model", status=3)
    assert "sys.exit(0)" in result.output
    assert not Path("model").exists()
