"""DataFrames over the outputs, put in the order of `outputs`: the column names of `y`, or none if it had none."""

from typing import Any

import numpy as np

from crfbench.errors import UserError, unknown
from crfbench.gcrf.arrays import as_floats


def ordered_known(known: Any, outputs: list[Any]) -> Any:
    """An output that a DataFrame lacks is unknown. Anything else is left as it is."""
    names = list(getattr(known, "columns", outputs))
    if not outputs or names == outputs:
        return known
    places = {name: place for place, name in enumerate(outputs)}
    if strange := [name for name in names if name not in places]:
        raise unknown("output", str(strange[0]), map(str, outputs))
    if len(places) < len(outputs) or len(set(names)) < len(names):
        raise UserError("The columns of known cannot go by name, since they or those of y repeat one.")
    ordered = np.full((len(known), len(outputs)), np.nan)
    ordered[:, [places[name] for name in names]] = as_floats("known", known)
    return ordered


def ordered_structure(structure: Any, outputs: list[Any]) -> Any:
    """A DataFrame goes by name if its columns name outputs. Rows without those names follow the columns."""
    if not hasattr(structure, "loc") or structure.shape != (len(set(outputs)),) * 2:
        return structure
    if set(structure.columns).isdisjoint(outputs):
        return structure
    if strange := [name for name in structure.columns if name not in outputs]:
        raise unknown("output in structure", str(strange[0]), map(str, outputs))
    if set(structure.index) != set(outputs):
        structure = structure.set_axis(structure.columns)
    return structure.loc[outputs, outputs]
