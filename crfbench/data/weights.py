"""How hard each pair is tied, from a column of weights or of distances."""

import re
from dataclasses import replace

import numpy as np

from crfbench.data.features import as_numbers, require_sound
from crfbench.data.relation import as_number
from crfbench.data.sheets import Sheet, typed

_WEIGHTS = ("weight", "weights", "w", "similarity", "strength")
_DISTANCE = re.compile(
    r"(?i)distance|(^|[^a-z])(dist|cost|length|km|miles|met(er|re)s|travel.?time)($|[^a-z])"
)
_RARE_ZEROS = 0.05


def weight_column(
    sheet: Sheet, names: list[str], is_self: np.ndarray
) -> tuple[str | None, np.ndarray | None, str]:
    """The column, its weights, and a clause on how it was read. Under a header it may be anything, such as a time."""
    for name in names:
        if name.lower() in _WEIGHTS:
            return name, amounts(sheet, name), ""
    for name in names if sheet.distances else ():
        starts_at_zero = is_self.any() and {
            *map(as_number, sheet.text(name).filter(is_self).to_pylist())
        } == {0}
        if _DISTANCE.search(name) or (starts_at_zero and are_distances(amounts(sheet, name), is_self)):
            return name, closeness(amounts(sheet, name)), ", as distances: near pairs are tied hardest"
    return (names[0], amounts(sheet, names[0]), "") if names and not sheet.headed else (None, None, "")


def are_distances(values: np.ndarray, is_self: np.ndarray) -> bool:
    """Whether each thing is 0 from itself, and hardly from any other. Among weights, 0 means no edge."""
    others = values[~is_self]
    return (
        not values[is_self].any() and (others == 0).sum() < _RARE_ZEROS * len(others) and np.ptp(others) > 0
    )


def closeness(distances: np.ndarray) -> np.ndarray:
    """Weights that fall from 1, and that do not depend on the unit."""
    return (
        np.exp(-distances / distances[distances > 0].mean()) if distances.any() else np.ones(len(distances))
    )


def amounts(sheet: Sheet, name: str) -> np.ndarray:
    relation = typed(replace(sheet, cells=sheet.cells.select([name])))
    require_sound(relation, name, "Mend it.")  # --missing is not for weights
    weights = as_numbers(relation, name, "a number to serve as a weight.")
    if (wrong := ~(weights >= 0)).any():
        raise relation.refusal(
            name, int(wrong.argmax()), "and a weight must be a number that is not negative."
        )
    return weights
