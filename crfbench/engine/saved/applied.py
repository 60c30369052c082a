"""A trained model on one data set: the role of each row, its predictions, and its scores on the rows that are fair."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from crfbench.data.loading import read_columns
from crfbench.data.relation import listing
from crfbench.engine.execute import scored
from crfbench.errors import UserError, unknown
from crfbench.problem import Dataset, Dependence, Graph, Model, Partition, Prediction, Table, steps_of
from crfbench.spec import DataSpec
from crfbench.store.records import Record

ROLES = ("train", "validation", "test", "unlabelled", "unused", "new")
_DEVIATIONS_FOR_95 = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class LoadedData:
    """A data set, with what it was read from: the files of `spec`, or `objects` in their place."""

    dataset: Dataset
    spec: DataSpec
    objects: Mapping[str, object]


@dataclass(frozen=True)
class AppliedModel:
    """A model with data to work on.

    Attributes:
        record: the run that trained it.
        split: the model's own if this is the data that it learned from, and else None.
        seen: the rows that it learned from, and copies of them.
        unscored: the rows that `evaluate` leaves out, beside those with no label.
        notes: how the data was read, and which of its rows are left out.
        warnings: where the data goes beyond what training saw.
    """

    model: Model
    record: Record
    loaded: LoadedData
    split: Partition | None
    seen: np.ndarray
    unscored: np.ndarray
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def data(self) -> Dataset:
        return self.loaded.dataset

    def predictions(
        self, keep: Sequence[str], only: Sequence[str], use_known: bool
    ) -> tuple[pd.DataFrame, list[str]]:
        """A row of predictions for each row whose role is among `only`, or for all; and notes on them.

        The frame has the index of the DataFrame that the rows came from, and else their numbers.

        Args:
            keep: columns to copy from the data. One whose name is taken, as a target's is, gets `_given` after it.
            use_known: whether to predict each row's missing outputs given those that it has.
        """
        data, roles = self.data, self._roles()
        rows = _rows_with_role(roles, only)
        notes = [
            f"'{name}_probability' is the chance of '{true}'."
            for name, (_, true) in data.schema.words.items()
        ]
        kept = read_columns(self.loaded.spec, keep, data.schema, self.loaded.objects) if keep else {}
        prediction = self._predict(rows, use_known)
        if use_known and isinstance(data, Table):
            notes.append(_on_known(data, rows))

        id_name = data.schema.id or "id"
        ids = np.arange(len(roles)) if data.ids is None else data.ids
        index = pd.RangeIndex(len(roles))
        source = self.loaded.objects.get("source")
        if isinstance(source, pd.DataFrame) and len(source) == len(roles):
            index = source.index
            originals = _original_columns(source)
            kept = {name: originals.get(name, text) for name, text in kept.items()}
            if data.ids is not None:
                ids = originals.get(id_name, index.get_level_values(0).array)
                id_name = id_name if id_name in originals else "id"

        named_columns = [(id_name, ids[rows]), ("role", roles[rows])]
        named_columns += (
            _of_nodes(data, prediction) if isinstance(data, Graph) else _of_rows(data, prediction)
        )
        named_columns += [(name, column[rows]) for name, column in kept.items() if name != id_name]
        columns: dict[str, np.ndarray] = {}
        for name, values in named_columns:
            while name in columns:
                name += "_given"
            columns[name] = values
        return pd.DataFrame(columns).set_axis(index[rows]), notes

    def scored_rows(self) -> np.ndarray:
        """The labelled rows that are a fair test. In its own data, its test rows and those labelled since."""
        rows = np.setdiff1d(self.data.labelled, self.unscored)
        if len(rows):
            return rows
        if len(self.data.labelled) and np.isin(self.data.labelled, self.seen).all():
            reason = "The model learned from every labelled row of"
        else:
            reason = "There is no labelled test row in"
        raise UserError(
            f"{reason} {self.data.name}, so there is nothing to score. Give other rows, with labels."
        )

    def evaluate(self) -> Record:
        rows = self.scored_rows()
        with threadpool_limits(self.record.threads):
            outcome = scored(self.model, self.data, rows, self._dependence())
        outcome["seconds"] = self.record.seconds | outcome["seconds"]
        outcome |= {
            "data_hash": self.data.hash,
            "sizes": self.record.sizes | {"test": len(rows)},
            "source": "eval",
        }
        if self.split is None:
            outcome |= {"notes": list(self.data.cautions)}
            outcome |= {"dataset": self.data.name, "split": "all", "split_options": {}, "fold": None}
        return self.record.changed(**outcome)

    def _predict(self, rows: np.ndarray, use_known: bool) -> Prediction:
        with threadpool_limits(self.record.threads):
            prediction = self.model.predict(self.data.revealing(rows[:0]), rows)
            if not use_known:
                return prediction
            if prediction.given is None:
                raise UserError(
                    f"This {self.record.model} model has not learned to use known outputs. Leave out --use-known, "
                    "or train a new one: gcrfbc-joint for labels, or gcrf with a graph for the regression task."
                )
            return prediction.given(self.data.targets[rows])

    def _dependence(self) -> Dependence:
        data = self.data
        if isinstance(data, Graph) or data.times is None:
            return Dependence(data.groups.together)
        return Dependence(steps=steps_of(data.times))

    def _roles(self) -> np.ndarray:
        count = self.data.features.shape[0]
        if self.split is None:
            roles = np.full(count, "new", dtype=object)
            # With no label to go by, equal features may be a coincidence.
            roles[np.intersect1d(self.seen, self.data.labelled)] = "train"
            return roles
        roles = np.full(count, "unlabelled", dtype=object)
        roles[self.data.labelled] = "unused"
        roles[self.split.train] = "train"
        roles[self.split.validation] = "validation"
        roles[self.split.test] = "test"
        return roles


def _original_columns(frame: pd.DataFrame) -> dict[str, Any]:
    """Its columns and the named levels of its index, in their own types. A file's are copied as they were written."""
    levels = {name: frame.index.get_level_values(name) for name in frame.index.names if name is not None}
    return {str(name): values.array for name, values in [*levels.items(), *frame.items()]}


def _rows_with_role(roles: np.ndarray, wanted: Sequence[str]) -> np.ndarray:
    for role in wanted:
        if role not in ROLES:
            raise unknown("role", role, ROLES)
    rows = np.flatnonzero(np.isin(roles, wanted or ROLES))
    if not len(rows):
        raise UserError(f"No row has that role. The rows here are: {', '.join(dict.fromkeys(roles))}.")
    return rows


def _on_known(table: Table, rows: np.ndarray) -> str:
    """How much `--use-known` has to go by, and how much is left to predict."""
    unknown = np.isnan(table.targets[rows])
    if unknown.all():
        return f"No row has a value for {listing(table.target_names)}, so --use-known changes nothing."
    if not unknown.any():
        return "Every output is known, so all come back as given. Leave empty the cells to predict."
    never = [name for name, absent in zip(table.target_names, unknown.all(axis=0), strict=True) if absent]
    counts = f"{(~unknown).sum():,} known outputs come back as given, and inform the other {unknown.sum():,}."
    return f"{counts} No row has a value for {listing(never)}." if never else counts


def _of_nodes(graph: Graph, prediction: Prediction) -> Iterator[tuple[str, np.ndarray]]:
    yield "prediction", np.array(graph.classes, dtype=object)[prediction.values.argmax(axis=1)]
    for name, probabilities in zip(graph.classes, prediction.values.T, strict=True):
        yield f"probability_{name}", probabilities


def _of_rows(table: Table, prediction: Prediction) -> Iterator[tuple[str, np.ndarray]]:
    chosen = prediction.label_sets().astype(int) if table.task == "multilabel" else None
    for index, name in enumerate(table.target_names):
        values = prediction.values[:, index]
        if chosen is not None:
            words = np.array(table.schema.words[name]) if name in table.schema.words else np.arange(2)
            yield name, words[chosen[:, index]]
            yield f"{name}_probability", values
            continue
        yield name, values
        if prediction.std is not None:
            yield f"{name}_low", values - _DEVIATIONS_FOR_95 * prediction.std[:, index]
            yield f"{name}_high", values + _DEVIATIONS_FOR_95 * prediction.std[:, index]
        if prediction.null_probability is not None:
            yield f"{name}_null_probability", prediction.null_probability[:, index]
