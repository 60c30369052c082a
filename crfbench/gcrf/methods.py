"""The stack that each method for labels needs, and the tables that it can take."""

from typing import Any

from crfbench.baselines.calibration import Calibration
from crfbench.gcrf.joint.stack import JointStack
from crfbench.gcrf.similarities import require_dense_room
from crfbench.gcrf.stacking import LabelStack
from crfbench.limits import require_few_labels


def label_stack(calibration: Calibration | None, method: str, seed: int, **settings: Any) -> LabelStack:
    """The unfitted stack of any method, from that method's own `settings`."""
    if method == "joint":
        return JointStack(calibration, **settings)
    return LabelStack(calibration, method=method, random_state=seed, **settings)


def require_affordable(method: str, labels: int) -> None:
    """Refuse too many labels before any base predictor is fitted."""
    if method == "joint":
        require_few_labels("gcrfbc-joint", labels)
    elif method != "nb":
        require_dense_room(labels)
