import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import crfbench
from crfbench.errors import UserError

LABELS = "gcrfbc-sample:rows=100,outputs=3"
FRAME = pd.DataFrame({"x": range(20), "y": [0, 1] * 10})


class Broken(GaussianNB):
    def fit(self, features, labels):
        raise RuntimeError("No.")


@pytest.mark.parametrize(
    ("data", "options", "metric"), [("sbm", {"seeds": 2}, "accuracy"), (LABELS, {"folds": 2}, "auc_macro")]
)
def test_the_frame_has_the_same_columns_when_every_run_fails(data, options, metric):
    failed = crfbench.run(data, Broken, **options)
    scored = crfbench.run(data, ["prior", GaussianNB], baseline="prior", **options)
    assert list(failed.columns) == list(scored.columns)
    assert (failed.failed[0], failed.errors[0]) == (2, ["RuntimeError: No."])
    numbers = failed[[metric, f"{metric}_sd", "difference_mean", "difference_p_value", "seconds_fit"]]
    assert numbers.isna().all(axis=None)
    assert (numbers.dtypes == "float64").all()


@pytest.mark.parametrize("metric", ["auc_micro,auc_macro", ["auc_micro", "auc_macro"]])
def test_the_baseline_may_be_a_class_and_differences_are_in_the_first_metric(metric):
    table = crfbench.run(LABELS, ["prior", GaussianNB], folds=2, baseline=GaussianNB, metric=metric)
    assert (table.difference_baseline[0], table.difference_metric[0]) == (table.model[1], "auc_micro")
    assert table.difference_mean[0] == pytest.approx(table.auc_micro[0] - table.auc_micro[1])


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (None, {}, "Name a data set"),
        ([], {}, "Name a data set"),
        ([FRAME, FRAME], {"target": "y"}, "names and paths"),
        (FRAME, {"target": "y", "edges": [(0, 1)]}, "edges must be a pandas DataFrame"),
        ("sbm", {"jobs": -1}, "at least 1"),
        ("sbm", {"jobs": 2, "scheduler": "tcp://127.0.0.1:0"}, "only one of"),
    ],
)
def test_a_mistake_is_a_user_error(data, options, cause):
    with pytest.raises(UserError, match=cause):
        crfbench.run(data, "prior", **options)
