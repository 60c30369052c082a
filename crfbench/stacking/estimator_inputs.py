"""The estimators' arguments as stacking needs them: named base predictors, weighted rows, folds, ordered frames."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator, PredefinedSplit, check_cv

from crfbench.baselines.copies import find_copies, merged_groups
from crfbench.baselines.folds import Fold, inner_folds, without_seen_groups
from crfbench.baselines.predictor import Features, take_rows
from crfbench.errors import UserError, unknown
from crfbench.gcrf.arrays import as_floats, as_sample_weight
from crfbench.problem import Dependence, Matrix

BasePredictor: TypeAlias = "BaseEstimator | str"
Splitting: TypeAlias = "int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]]"
Structure: TypeAlias = "ArrayLike | Matrix | pd.DataFrame"


def named_estimators(estimators: object) -> dict[str, BasePredictor]:
    """A list of estimators, `(name, estimator)` pairs and built-in names, by name. A repeat gets a number."""
    if not isinstance(estimators, list | tuple) or not estimators:
        raise UserError(f"estimators must be a list of at least one base predictor, not {estimators!r}.")
    named: dict[str, BasePredictor] = {}
    for entry in estimators:
        is_pair = isinstance(entry, tuple | list) and len(entry) == 2
        name, estimator = entry if is_pair else (None, entry)
        is_instance = hasattr(estimator, "get_params") and not isinstance(estimator, type)
        if not is_instance and not isinstance(estimator, str):
            raise UserError(
                f"A base predictor must be an instance of an estimator, or a name, not {estimator!r}."
            )
        if not name:
            name = type(estimator).__name__.lower() if is_instance else estimator
        while name in named:
            name = f"{name}-{len(named) + 1}"
        named[name] = estimator
    return named


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """The arguments of `fit`, less the rows whose weight is 0.

    Attributes:
        groups: As the user gave them, for a splitter.
        sample_weight: With a mean of 1, or None if all are equal.
        is_kept: For each row that the user gave, whether it is among these.
    """

    X: Features
    y: np.ndarray
    groups: np.ndarray | None
    sample_weight: np.ndarray | None
    is_kept: np.ndarray

    @classmethod
    def of(
        cls, X: Features, y: np.ndarray, sample_weight: ArrayLike | None, groups: ArrayLike | None
    ) -> "TrainingRows":
        count = y.shape[0]
        if groups is not None and np.shape(groups) != (count,):
            raise UserError(
                f"groups must have one value for each row of X, {(count,)}, not {np.shape(groups)}."
            )
        group_values = None if groups is None else pd.Series(groups).to_numpy()
        weights = np.ones(count) if sample_weight is None else as_sample_weight(sample_weight, count)

        is_kept = weights > 0
        if not is_kept.all():
            rows = np.flatnonzero(is_kept)
            X, y, weights = take_rows(X, rows), y[rows], weights[rows]
            group_values = None if group_values is None else group_values[rows]
        relative = weights / weights.max()
        are_equal = (relative == 1).all()
        return cls(X, y, group_values, None if are_equal else relative / relative.mean(), is_kept)


def estimator_folds(
    rows: TrainingRows, targets: np.ndarray, *, cv: Splitting, gap: int | None, seed: int, stratify: bool
) -> tuple[list[Fold], Dependence]:
    """The folds, and what the base predictors must keep to in any rows that they hold out for themselves."""
    count = len(targets)
    is_count = isinstance(cv, Integral) and int(cv) >= 2
    is_splitter = not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable))
    if not (is_count or is_splitter):
        raise UserError(f"cv must be a number of folds, at least 2, or a scikit-learn splitter, not {cv!r}.")
    if gap is not None:
        _check_gap(gap, count, is_splitter)
    groups = None if rows.groups is None else _group_codes(rows.groups)
    if is_splitter:
        folds = [without_seen_groups(fold, groups) for fold in _split(cv, rows)]
        return folds, _implied_by(folds, groups, count)

    copies = find_copies(_as_numbers(rows.X), targets)
    if gap is None:
        dependence = Dependence(merged_groups(groups, copies.same_inputs))
    else:
        dependence = Dependence(merged_groups(groups, copies.same_answers), np.arange(count), gap)
    return inner_folds(targets, cast(int, cv), seed, stratify=stratify, dependence=dependence), dependence


def _split(cv: Splitting, rows: TrainingRows) -> list[Fold]:
    """Folds that were fixed in advance number all the user's rows, and so are renumbered to those that are kept."""
    pairs = check_cv(cv).split(rows.X, rows.y, rows.groups)
    folds = [Fold(np.asarray(train), np.asarray(test)) for train, test in pairs]
    is_fixed = isinstance(cv, PredefinedSplit) or not hasattr(cv, "split")
    if not is_fixed or rows.is_kept.all():
        return folds
    new_numbers = rows.is_kept.cumsum() - 1
    return [Fold(*(new_numbers[part[rows.is_kept[part]]] for part in fold)) for fold in folds]


def _check_gap(gap: int, rows: int, has_splitter: bool) -> None:
    if not isinstance(gap, Integral) or gap < 0:
        raise UserError(f"gap must be a number of rows, or None to shuffle them, not {gap!r}.")
    if has_splitter:
        raise UserError(
            "gap goes with a number of folds. With a splitter as cv, give the gap to the splitter."
        )
    if gap >= rows - 1:
        raise UserError(f"gap={gap} leaves no row of {rows:,} to learn from before a fold.")


def _group_codes(groups: np.ndarray) -> np.ndarray:
    """A row whose group is missing is a group of its own."""
    codes, names = pd.Series(groups).factorize()
    return np.where(codes < 0, len(names) + np.arange(len(groups)), codes)


def _implied_by(folds: list[Fold], groups: np.ndarray | None, rows: int) -> Dependence:
    """The dependence that a splitter's folds suggest: an order in time, or else each test fold as a group."""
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


def _as_numbers(X: Features) -> Matrix:
    """Equal where the rows of X are. A DataFrame may hold text, for an estimator that encodes it."""
    if sparse.issparse(X):
        return sparse.csr_array(X)
    if isinstance(X, np.ndarray):
        return X
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(np.asarray(X))
    columns = [values if values.dtype != object else values.astype(str) for _, values in frame.items()]
    return np.column_stack([values.factorize()[0] for values in columns])


def ordered_known(known: "ArrayLike | pd.DataFrame", outputs: list[Hashable]) -> ArrayLike:
    """A DataFrame in the order of `outputs`, the column names of `y`. An output that it lacks is unknown.

    Anything else is left as it is, and so is everything if `y` had no names.
    """
    names = list(getattr(known, "columns", outputs))
    if not outputs or names == outputs:
        return known
    places = {name: place for place, name in enumerate(outputs)}
    unknown_names = [name for name in names if name not in places]
    if unknown_names:
        raise unknown("output", str(unknown_names[0]), map(str, outputs))
    if len(places) < len(outputs) or len(set(names)) < len(names):
        raise UserError("The columns of known cannot go by name, since they or those of y repeat one.")
    ordered = np.full((np.shape(known)[0], len(outputs)), np.nan)
    ordered[:, [places[name] for name in names]] = as_floats("known", known)
    return ordered


def ordered_structure(structure: "Structure | None", outputs: list[Hashable]) -> "Structure | None":
    """A DataFrame goes by name if its columns name outputs. Rows without those names follow the columns."""
    if not isinstance(structure, pd.DataFrame) or structure.shape != (len(set(outputs)),) * 2:
        return structure
    if set(structure.columns).isdisjoint(outputs):
        return structure
    unknown_names = [name for name in structure.columns if name not in outputs]
    if unknown_names:
        raise unknown("output in structure", str(unknown_names[0]), map(str, outputs))
    frame: pd.DataFrame = structure
    if set(frame.index) != set(outputs):
        frame = frame.set_axis(frame.columns)
    return frame.loc[outputs, outputs]
