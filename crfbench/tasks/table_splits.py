"""How a table's rows are divided: in time where they have one, and always keeping to their groups."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crfbench.baselines.copies import whole_row_digests
from crfbench.baselines.folds import Fold, hold_out, inner_folds, make_folds, without_seen_groups
from crfbench.errors import UserError
from crfbench.problem import NO_TIME, Dependence, Partition, Split, Table, steps_of
from crfbench.spec import SplitName, SplitSpec

_TRAIN_FRACTION = 0.8
_FOLDS = {"kfold": 10, "time": 5}
_TUNING_FOLDS = 3
_GROUPS_IN_A_FOLD = 4
_OPTIONS = {
    "kfold": ["folds"],
    "random": ["train_size"],
    "time": ["folds", "gap", "train_size"],
    "public": ["gap"],
    "all": ["gap"],
}


def splits(data: Table, spec: SplitSpec, seeds: Sequence[int]) -> list[Split]:
    name = spec.split or default_split(data, spec)
    _check_options(data, name, spec)
    if not len(data.labelled):
        raise UserError(f"No row of {data.name} is labelled, so there is nothing to learn from or to score.")
    dependence = _dependence(data, name, spec)
    if name in ("kfold", "random"):
        return [split for seed in seeds for split in _shuffled_splits(data, name, spec, seed, dependence)]
    fixed = _fixed_splits(data, name, spec, dependence)
    return [replace(split, seed=seed) for seed in seeds for split in fixed]


def inner_partitions(data: Table, split: Split) -> list[Partition]:
    train = split.rows.train
    stratify, dependence = data.task == "multilabel", split.dependence.take(train)
    folds = inner_folds(
        data.targets[train], _TUNING_FOLDS, split.seed, stratify=stratify, dependence=dependence
    )
    if not folds:
        raise UserError(
            f"A split of {data.name} has {len(train):,} training rows, which are too few to tune on."
        )
    return [_partition(Fold(train[fold.train], train[fold.test])) for fold in folds]


def default_split(data: Table, spec: SplitSpec) -> SplitName:
    if data.held_out and spec.train_size is None:
        return "public"
    if data.times is not None or data.time_doubt:
        return "time"
    return "kfold" if spec.train_size is None else "random"


def describe_split(data: Table) -> dict[str, object]:
    name = default_split(data, SplitSpec())
    if data.time_doubt:
        return {"default_split": f"{name}, which needs --time", "given_splits": len(data.given)}
    return {"default_split": name, "given_splits": len(data.given)}


def on_unscored(count: int, group: str | None) -> tuple[str, ...]:
    if not count:
        return ()
    tie = (
        f"share their '{group}' with a training row, or copy one" if group else "are copies of training rows"
    )
    return (f"{count:,} test rows are not scored, since they {tie}.",)


def _check_options(data: Table, name: SplitName, spec: SplitSpec) -> None:
    if name not in _OPTIONS:
        raise UserError(f"A table has no '{name}' split. Use kfold, public, random or time.")
    for option in ("train_size", "folds", "gap"):
        if getattr(spec, option) is not None and option not in _OPTIONS[name]:
            takers = [split for split in ("kfold", "random", "time") if option in _OPTIONS[split]]
            raise UserError(
                f"--{option.replace('_', '-')} goes with --split {' or '.join(takers)}, not {name}."
            )
    if spec.folds is not None and spec.train_size is not None:
        raise UserError("--train-size makes one split, and --folds several. Give one of them.")
    if data.time_doubt and name not in ("kfold", "random"):
        raise UserError(data.time_doubt)
    if spec.gap is not None and name != "time" and data.times is None:
        raise UserError(f"--gap needs a time, and {data.name} has none. Give --time COLUMN.")


def _dependence(data: Table, name: SplitName, spec: SplitSpec) -> Dependence:
    """A shuffled split takes no notice of time. The time split takes the order of the rows if there is no other."""
    if name in ("kfold", "random") or (data.times is None and name != "time"):
        return Dependence(data.groups.together)
    times = np.arange(len(data.targets), dtype=float) if data.times is None else data.times
    return Dependence(data.groups.strict, steps_of(times), data.gap if spec.gap is None else spec.gap)


def _shuffled_splits(
    data: Table, name: SplitName, spec: SplitSpec, seed: int, dependence: Dependence
) -> list[Split]:
    notes: tuple[str, ...] = ()
    if data.times is not None:
        notes = (
            "The rows have a time, and this split shuffles them. Neighbours in time may flatter the scores.",
        )
    if name == "random":
        size = spec.train_size or _TRAIN_FRACTION
        train, test = _hold_out(data, size, seed, dependence)
        rows = _partition(Fold(np.sort(train), np.sort(test)))
        return [Split(name, rows, seed, None, {"train_size": size}, dependence, notes)]
    folds = _folds(data, name, spec.folds, seed, dependence)
    return [
        Split(name, _partition(fold), seed, number, {"folds": len(folds)}, dependence, notes)
        for number, fold in enumerate(folds)
    ]


def _fixed_splits(data: Table, name: SplitName, spec: SplitSpec, dependence: Dependence) -> list[Split]:
    """The splits that no seed changes. They can part a group, and then leave its test rows unscored."""
    options: dict[str, float] = {}
    in_time = replace(dependence, groups=None)
    if name == "all":
        folds = [Fold(data.labelled, data.labelled[:0])]
    elif name == "public":
        folds = [_given(data)]
    elif spec.train_size is not None:
        folds, options = [_hold_out(data, spec.train_size, 0, in_time)], {"train_size": spec.train_size}
    else:
        folds = _folds(data, name, spec.folds, 0, in_time)
        options = {"folds": len(folds)}

    fair = [without_seen_groups(fold, data.groups.strict) for fold in folds]
    unscored = sum(len(fold.test) for fold in folds) - sum(len(fold.test) for fold in fair)
    column = None if data.groups.strict_keys is None else data.schema.group
    notes = on_unscored(unscored, column)
    if unscored:
        fair = [fold for fold in fair if len(fold.test)]
    if not fair:
        raise UserError(
            f"The {name} split of {data.name} leaves nothing to score. All {notes[0]} "
            "Give --split kfold to keep them together, or --group none to score them all the same."
        )
    if dependence.steps is not None:
        options["gap"] = dependence.gap
        fair = _in_time_order(data, fair, dependence.steps)
        untimed = int((dependence.steps[data.labelled] == NO_TIME).sum())
        if untimed and name == "time":
            notes += (f"Rows that have no time, and are neither learned from nor scored: {untimed:,}.",)
    return [
        Split(name, _partition(fold), 0, number if "folds" in options else None, options, dependence, notes)
        for number, fold in enumerate(fair)
    ]


def _in_time_order(data: Table, folds: list[Fold], steps: np.ndarray) -> list[Fold]:
    """Rows of one time go by their values, so that no order of a file's rows changes a score."""
    values = whole_row_digests(data.features, data.targets)
    rank = np.lexsort((values, steps)).argsort()
    return [Fold(*(rows[rank[rows].argsort()] for rows in fold)) for fold in folds]


def _partition(fold: Fold) -> Partition:
    return Partition(fold.train, fold.train[:0], fold.test)


def _given(data: Table) -> Fold:
    if not data.given:
        raise UserError(f"{data.name} has no split of its own, which 'public' needs. Use --split kfold.")
    given = data.given[0]
    fold = Fold(np.intersect1d(given.visible, data.labelled), np.intersect1d(given.test, data.labelled))
    for part, rows in fold._asdict().items():
        if not len(rows):
            raise UserError(f"The public split of {data.name} leaves no labelled {part} row.")
    return fold


def _hold_out(data: Table, size: float, seed: int, dependence: Dependence) -> Fold:
    """Train on a fraction or a count of the rows, and test on the rest."""
    rows = data.labelled
    count = round(size * len(rows)) if size < 1 else int(size)
    if not 2 <= count < len(rows):
        raise UserError(
            f"--train-size {size:g} takes {count:,} of the {len(rows):,} labelled rows of {data.name}. "
            "Training needs at least two, and testing one."
        )
    fold = hold_out(rows, count, seed, dependence)
    if not (len(fold.train) and len(fold.test)):
        raise _too_few(data, dependence, "one split")
    return fold


def _folds(data: Table, name: SplitName, asked: int | None, seed: int, dependence: Dependence) -> list[Fold]:
    """By default, fewer folds than usual where there are only a few groups or times to divide."""
    count = asked or _FOLDS[name]
    units, things = _units(data, dependence)
    if not asked and things == "distinct times":
        count = max(1, min(count, units - 1))
    if not asked and things == "groups":
        # A fold of one or two groups often holds one class, and has no score.
        count = min(count, max(units // _GROUPS_IN_A_FOLD, 3 if units > 2 else 2))
    folds = make_folds(data.targets, count, seed, stratify=data.task == "multilabel", dependence=dependence)
    if len(folds) < count:
        raise _too_few(data, dependence, f"{count} folds")
    return folds


def _units(data: Table, dependence: Dependence) -> tuple[int, str]:
    """How many things a split can divide, and what they are."""
    own = dependence.take(data.labelled)
    if own.steps is not None:
        return len(np.unique(own.steps[own.steps != NO_TIME])), "distinct times"
    if own.groups is not None:
        return len(np.unique(own.groups)), "groups"
    return len(data.labelled), "labelled rows"


def _too_few(data: Table, dependence: Dependence, wanted: str) -> UserError:
    units, things = _units(data, dependence)
    gap = f" with a gap of {dependence.gap}" if dependence.gap else ""
    return UserError(f"{units:,} {things} of {data.name} are too few for {wanted}{gap}.")
