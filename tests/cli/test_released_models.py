"""Models that 0.3.0 saved, one of each built-in kind, and some of format 2. The files are never made again.

Their table has what later versions read differently: a date, postcodes with leading zeros, the region NA, blank
colours, a repeating id and a label in words. The new rows lie far outside the training range.
"""

import io
import json
from pathlib import Path

import pandas as pd
import pytest

SAVED = Path(__file__).parent.parent / "saved" / "0.3.0"
PREDICTIONS = {
    folder: json.loads((SAVED.parent / folder / "predictions.json").read_text())
    for folder in ("0.3.0", "format-2")
}
SPECIAL_CASES = json.loads((SAVED / "special-cases.json").read_text())
TIED_TO_THEIR_GRAPH = {"node.lp", "node.deepwalk", "node.ica", "node.planetoid"}


def data_for(model):
    if model in TIED_TO_THEIR_GRAPH:
        return [SAVED / "rows.csv", "--edges", SAVED / "edges.csv", "--only", "test"]
    if model.startswith("node."):
        return [SAVED / "new-rows.csv", "--edges", SAVED / "new-edges.csv"]
    return [SAVED / "new-rows.csv"]


@pytest.mark.parametrize(
    ("folder", "model"), [(folder, model) for folder in PREDICTIONS for model in PREDICTIONS[folder]]
)
def test_a_released_model_predicts_as_it_did(cli, folder, model):
    printed = cli("predict", SAVED.parent / folder / f"{model}.model", *data_for(model)).stdout
    now = pd.read_csv(io.StringIO(printed))
    then = pd.read_csv(io.StringIO("\n".join(PREDICTIONS[folder][model])))
    pd.testing.assert_frame_equal(now, then, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("model", SPECIAL_CASES)
def test_a_released_model_of_a_special_case_predicts_as_it_did(cli, model):
    """Wide, sparse, constant and partly known tables, and plug-ins. Their first rows and columns are compared."""
    case = SPECIAL_CASES[model]
    arguments = [
        SAVED / word if (SAVED / word.partition(":")[0]).is_file() else word for word in case["arguments"]
    ]
    now = pd.read_csv(io.StringIO(cli("predict", SAVED / f"special.{model}.model", *arguments).stdout))
    then = pd.read_csv(io.StringIO("\n".join(case["predictions"])))
    pd.testing.assert_frame_equal(now.loc[then.index, then.columns], then, rtol=1e-4, atol=1e-6)
