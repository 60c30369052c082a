"""The estimators' arguments as stacking needs them: inner folds, and DataFrames in the order of the outputs."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import check_cv

from crfbench.baselines.copies import find_copies, merged_groups
from crfbench.baselines.folds import Fold, inner_folds, without_seen_groups
from crfbench.errors import UserError, unknown
from crfbench.gcrf.arrays import as_floats
from crfbench.problem import Dependence, Matrix


def estimator_folds(
    X: Any, y: Any, targets: np.ndarray, groups: Any, *, cv: Any, gap: Any, seed: int, stratify: bool
) -> tuple[list[Fold], Dependence]:
    """The folds, and what the base predictors must keep to in any rows that they hold out for themselves."""
    rows = len(targets)
    is_count = isinstance(cv, Integral) and int(cv) >= 2
    is_splitter = not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable))
    if not (is_count or is_splitter):
        raise UserError(f"cv must be a number of folds, at least 2, or a scikit-learn splitter, not {cv!r}.")
    if gap is not None:
        _check_gap(gap, rows, is_splitter)
    given = None if groups is None else _group_codes(groups, rows)
    if is_splitter:
        folds = [
            Fold(np.asarray(train), np.asarray(test)) for train, test in check_cv(cv).split(X, y, groups)
        ]
        folds = [without_seen_groups(fold, given) for fold in folds]
        return folds, _implied_by(folds, given, rows)

    copies = find_copies(_as_numbers(X), targets)
    if gap is None:
        dependence = Dependence(merged_groups(given, copies.same_inputs))
    else:
        dependence = Dependence(merged_groups(given, copies.same_answers), np.arange(rows), gap)
    return inner_folds(targets, cv, seed, stratify=stratify, dependence=dependence), dependence


def _check_gap(gap: Any, rows: int, has_splitter: bool) -> None:
    if not isinstance(gap, Integral) or int(gap) < 0:
        raise UserError(f"gap must be a number of rows, or None to shuffle them, not {gap!r}.")
    if has_splitter:
        raise UserError(
            "gap goes with a number of folds. With a splitter as cv, give the gap to the splitter."
        )
    if int(gap) >= rows - 1:
        raise UserError(f"gap={gap} leaves no row of {rows:,} to learn from before a fold.")


def _group_codes(groups: Any, rows: int) -> np.ndarray:
    """A row whose group is missing is a group of its own."""
    if np.shape(groups) != (rows,):
        raise UserError(f"groups must have one value for each row of X, {(rows,)}, not {np.shape(groups)}.")
    codes, names = pd.Series(groups).factorize()
    return np.where(codes < 0, len(names) + np.arange(rows), codes)


def _implied_by(folds: list[Fold], groups: np.ndarray | None, rows: int) -> Dependence:
    """A splitter does not say why it keeps rows together, so its folds stand in for the reason."""
    if not folds or not all(len(fold.train) and len(fold.test) for fold in folds):
        raise UserError(
            "cv must give folds that each have rows to learn from and rows to test. With groups, a row is tested "
            "only if no training row shares its group, so use a splitter such as GroupKFold."
        )
    if all(fold.train.max() < fold.test.min() for fold in folds):
        gap = min(fold.test.min() - fold.train.max() - 1 for fold in folds)
        return Dependence(groups, np.arange(rows), int(gap))
    if groups is None:
        groups = np.full(rows, len(folds))
        for number, fold in enumerate(folds):
            groups[fold.test] = number
    return Dependence(groups)


def _as_numbers(X: Any) -> Matrix:
    """Equal where the rows of X are. A DataFrame may hold text, for an estimator that encodes it."""
    if sparse.issparse(X):
        return sparse.csr_array(X)
    if isinstance(X, np.ndarray):
        return X
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(np.asarray(X))
    columns = [values if values.dtype != object else values.astype(str) for _, values in frame.items()]
    return np.column_stack([values.factorize()[0] for values in columns])


def ordered_known(known: Any, outputs: list[Any]) -> Any:
    """A DataFrame in the order of `outputs`, the column names of `y`. An output that it lacks is unknown.

    Anything else is left as it is, and so is everything if `y` had no names.
    """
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
