"""One choice of split from several: a file's defaults, a suite, a data set and the command line."""

from collections.abc import Iterable
from typing import Any

from crfbench.spec import SplitSpec

SPLIT_KEYS = set(SplitSpec.model_fields)


def layered_split(layers: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Later keys replace earlier ones, and a change of split leaves the earlier split's options behind."""
    options: dict[str, Any] = {}
    for layer in layers:
        is_same = layer.get("split", options.get("split")) == options.get("split")
        options = options | layer if is_same else layer
    return options
