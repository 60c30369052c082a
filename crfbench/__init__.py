"""Does a CRF help on your data, by how much, and at what cost?

    run                             fits and scores models side by side
    fit, load, FittedModel          one model: to predict with, to evaluate and to save
    CRFLayer                        the CRF layer, for PyTorch Geometric
    GCRFClassifier, GCRFRegressor   the Gaussian CRFs, for scikit-learn

These load on first use, so that importing the package costs nothing.
"""

import importlib as _importlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from crfbench.api import FittedModel, fit, load, run
    from crfbench.gnn.crf import CRFLayer
    from crfbench.stacking.estimators import GCRFClassifier, GCRFRegressor

__version__ = "0.3.0"
__all__ = ["CRFLayer", "FittedModel", "GCRFClassifier", "GCRFRegressor", "fit", "load", "run"]

_MODULE_OF = {
    "CRFLayer": "crfbench.gnn.crf",
    "FittedModel": "crfbench.api",
    "GCRFClassifier": "crfbench.stacking.estimators",
    "GCRFRegressor": "crfbench.stacking.estimators",
    "fit": "crfbench.api",
    "load": "crfbench.api",
    "run": "crfbench.api",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'crfbench' has no attribute '{name}'")
    return getattr(_importlib.import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
