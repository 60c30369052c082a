"""Does a CRF help on your data, by how much, and at what cost?

The public names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crfbench.api import run
    from crfbench.gnn.crf import CRFLayer
    from crfbench.stacking.estimators import GCRFClassifier, GCRFRegressor

__all__ = ["CRFLayer", "GCRFClassifier", "GCRFRegressor", "run"]

_HOMES = {
    "CRFLayer": "crfbench.gnn.crf",
    "GCRFClassifier": "crfbench.stacking.estimators",
    "GCRFRegressor": "crfbench.stacking.estimators",
    "run": "crfbench.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'crfbench' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)
