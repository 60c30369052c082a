"""What the default split of a user's table keeps together."""

import numpy as np
import pandas as pd
import pytest

from crfbench.baselines.copies import find_copies
from crfbench.data.loading import load
from crfbench.errors import UserError
from crfbench.spec import DataSpec, SplitSpec
from crfbench.tasks import task_of

DAYS = pd.date_range("2023-11-20", periods=240)


def from_frame(frame, test=None, **options):
    objects = {"source": frame.reset_index(drop=True)} | ({} if test is None else {"test": test})
    spec = DataSpec(source="frame", test=None if test is None else "test", **{"target": "y"} | options)
    return load(spec, objects=objects)


def splits(data, **options):
    return task_of(data).splits(data, SplitSpec(**options), [0])


def noise(rows=240, seed=0, **columns):
    values = np.random.default_rng(seed).normal(size=(rows, 4)).round(3)
    return pd.DataFrame(values, columns=["a", "b", "c", "y"]).assign(**columns)


def walks(rows=240, **columns):
    return noise(rows).cumsum().round(3).assign(**columns)


def shuffled(frame):
    return frame.sample(frac=1, random_state=0)


def assert_tests_follow_training(made, times):
    times = np.asarray(times)
    assert {split.name for split in made} == {"time"}
    assert all(times[split.rows.train].max() < times[split.rows.test].min() for split in made)


def assert_kept_together(made, groups):
    groups = np.asarray(groups)
    for split in made:
        assert not set(groups[split.rows.visible]) & set(groups[split.rows.test])


@pytest.mark.parametrize("order", [lambda frame: frame, lambda frame: frame[::-1], shuffled])
@pytest.mark.parametrize(
    "columns",
    [
        {"when": DAYS},
        {"date": DAYS.strftime("%d.%m.%Y")},
        {"date": DAYS[:80].repeat(3)},
        {"OrderDate": DAYS.strftime("%Y%m%d").astype(int)},
        {"created_at": 1_700_000_000 + np.arange(240) ** 2},
        {"timestamp": np.arange(240) ** 1.5},
        {"day": np.arange(240) + 100},
        {"Datum": np.arange(240) + 44562},
        {"order_day": np.arange(240) ** 2 // 9 + np.arange(240) + 40000},
        {"week": [f"{row // 5:02}" for row in range(240)]},
        {"year": np.arange(240) // 20 + 2000},
        {"year": DAYS.year, "month": DAYS.month, "day": DAYS.day},
        {"date": DAYS, "date_of_birth": DAYS[::-1], "DOB": DAYS[::-1]},
        {"date": DAYS, "cancelled": DAYS.where(np.arange(240) % 9 == 0)},
    ],
    ids=lambda columns: ",".join(columns),
)
def test_time_goes_by_its_values(columns, order):
    frame = order(noise(**columns))
    made = splits(from_frame(frame))
    assert len(made) == 5
    assert_tests_follow_training(made, frame.index)


@pytest.mark.parametrize(
    "columns",
    [
        {"birthday": DAYS},
        {"date": DAYS[0]},
        {"time": np.random.default_rng(1).exponential(size=240)},
        {"year": np.random.default_rng(1).integers(1990, 2020, 240)},
        {"month": np.random.default_rng(1).integers(1, 13, 240)},
        {"sales_to_date": np.random.default_rng(1).integers(10**6, size=240)},
    ],
    ids=lambda columns: ",".join(columns),
)
def test_what_only_looks_like_a_time_is_a_feature(columns):
    table = from_frame(noise(**columns))
    assert (splits(table)[0].name, table.feature_names[-1]) == ("kfold", *columns)


def test_an_uneven_clock_is_the_time_if_the_target_drifts_with_it():
    frame = shuffled(walks(t=np.random.default_rng(1).exponential(size=240).cumsum()))
    assert_tests_follow_training(splits(from_frame(frame)), frame.index)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"ordered": DAYS, "shipped": DAYS + pd.Timedelta(days=2)}, "'ordered', 'shipped' could be the time"),
        ({"date": [f"{day}th of 2024" for day in range(240)]}, "'date' .* is not read as a date"),
        ({"date": DAYS.strftime("%d%m%Y").astype(int)}, "'date' .* is not read as a date"),
    ],
)
def test_a_time_in_doubt_is_asked_for_unless_the_rows_are_to_be_shuffled(columns, message):
    frame = noise(**columns)
    with pytest.raises(UserError, match=f"{message}.*--time"):
        splits(from_frame(frame))
    assert splits(from_frame(frame), split="kfold")[0].name == "kfold"
    assert splits(from_frame(frame, time="none"))[0].name == "kfold"


def test_the_time_is_a_feature_unless_it_is_ignored():
    frame = noise(ordered=DAYS, shipped=DAYS[::-1])
    assert from_frame(frame, time="shipped").feature_names[-2:] == ("ordered", "shipped")
    assert_tests_follow_training(splits(from_frame(frame, ignore="ordered")), frame.shipped)
    ignored = from_frame(frame.drop(columns="shipped"), ignore="ordered")
    assert ignored.feature_names == ("a", "b", "c")
    assert_tests_follow_training(splits(ignored), frame.ordered)


def test_a_row_with_no_time_enters_no_time_split():
    table = from_frame(noise(date=DAYS.where(np.arange(240) != 7)))
    assert all(7 not in {*split.rows.train, *split.rows.test} for split in splits(table))
    assert "no time" in splits(table)[0].notes[0]
    assert any(7 in split.rows.test for split in splits(table, split="kfold"))


def test_few_times_make_fewer_windows_and_a_train_size_makes_one():
    frame = noise(date=DAYS[[0] * 200 + [1] * 30 + [2] * 10])
    assert [len(split.rows.test) for split in splits(from_frame(frame))] == [30, 10]
    with pytest.raises(UserError, match="3 distinct times of frame are too few for 4 folds"):
        splits(from_frame(frame), folds=4)
    (split,) = splits(from_frame(noise(date=DAYS)), train_size=0.75)
    assert split.rows.test.tolist() == list(range(180, 240))


def test_the_users_own_split_keeps_time_order_within_its_training_rows():
    frame = noise(date=DAYS)
    train = shuffled(frame[:200])
    table = from_frame(train, test=frame[200:])
    (split,) = splits(table)
    assert (split.name, len(split.rows.test)) == ("public", 40)
    for rows in task_of(table).inner_partitions(table, split):
        assert train.index[rows.train].max() < train.index[rows.test].min()


def lagged(rows=200):
    values = np.random.default_rng(0).normal(size=rows + 4).round(3)
    return pd.DataFrame({"now": values[:-4], "y": values[4:]})


@pytest.mark.parametrize("frame", [lagged(), lagged()[::-1], shuffled(lagged().assign(date=DAYS[:200]))])
def test_a_feature_that_repeats_the_target_later_shows_the_time_and_the_gap(frame):
    for split in splits(from_frame(frame)):
        assert frame.index[split.rows.test].min() - frame.index[split.rows.train].max() == 5


def test_the_order_of_the_rows_is_the_time_if_asked_or_if_they_drift():
    assert_tests_follow_training(splits(from_frame(noise()), split="time"), range(240))
    assert_tests_follow_training(splits(from_frame(walks())), range(240))
    curve = pd.DataFrame({"x": np.linspace(0, 9, 240), "y": np.sin(np.linspace(0, 9, 240))})
    for table in (from_frame(noise()), from_frame(curve), from_frame(walks(), time="none")):
        assert splits(table)[0].name == "kfold"


def test_the_series_of_several_sites_may_take_turns():
    sites = np.arange(240) % 6
    frame = noise().groupby(sites).cumsum().round(3).assign(site=np.array(list("ABCDEF"))[sites])
    assert_tests_follow_training(splits(from_frame(frame)), range(240))


PATIENTS = np.arange(240) % 60


def visits(patient):
    """Near copies of each patient's first row, with one label for each patient."""
    frame = noise().loc[patient].reset_index(drop=True)
    return (frame + noise(seed=1) / 20).assign(y=frame.y > 0)


def test_text_of_any_name_is_a_group_if_its_rows_are_near_copies_with_one_label():
    names = [f"P{number}" for number in PATIENTS]
    assert_kept_together(splits(from_frame(visits(PATIENTS).assign(record=names))), PATIENTS)
    products = noise(product=names, y=PATIENTS % 2)
    assert from_frame(products).schema.group is None


def test_a_few_patients_are_groups_if_each_has_one_label():
    patient = np.arange(240) % 8
    assert_kept_together(splits(from_frame(visits(patient).assign(patient_id=patient))), patient)


@pytest.mark.parametrize("name", ["patient_id", "SubjectID", "id", "patient", "Customer No"])
@pytest.mark.parametrize("options", [{}, {"split": "random"}])
def test_a_repeating_id_keeps_its_rows_together_and_is_no_feature(name, options):
    table = from_frame(noise(**{name: PATIENTS, "ward_id": PATIENTS % 20}))
    assert (table.schema.group, table.feature_names) == (name, ("a", "b", "c", "ward_id"))
    made = splits(table, **options)
    assert_kept_together(made, PATIENTS)
    for rows in task_of(table).inner_partitions(table, made[0]):
        assert not set(PATIENTS[rows.train]) & set(PATIENTS[rows.test])


def test_the_user_names_the_groups_or_turns_them_off():
    frame = noise(patient_id=PATIENTS, shop_id=PATIENTS % 4)
    by_shop = splits(from_frame(frame, group="shop_id"))
    assert len(by_shop) == 3
    assert_kept_together(by_shop, frame.shop_id)
    assert_kept_together(splits(from_frame(frame, ignore="patient_id")), PATIENTS)
    free = from_frame(frame, group="none")
    assert (free.feature_names[-2:], splits(free)[0].dependence.groups) == (("patient_id", "shop_id"), None)
    assert from_frame(frame.drop(columns="patient_id")).schema.group is None


def test_copies_and_ids_make_one_set_of_groups():
    frame = shuffled(pd.concat([noise(120)] * 2).assign(patient_id=np.arange(240) // 2))
    made = splits(from_frame(frame))
    assert_kept_together(made, frame.index)
    assert_kept_together(made, frame.patient_id)
    assert (
        "50% of the rows are copies" in from_frame(frame.drop(columns="patient_id"), group="none").cautions[0]
    )


@pytest.mark.parametrize("seed", range(5))
def test_rows_that_are_equal_by_chance_are_no_copies(seed):
    generator = np.random.default_rng(seed)
    coin = generator.integers(2, size=(400, 2)).astype(float)
    for columns, chance in [(3, 0.5), (6, 0.1), (10, 0.5), (14, 0.5), (8, 0.3)]:
        answers = (generator.random((400, columns)) < chance).astype(float)
        assert find_copies(answers, coin) == (None, None)
        assert find_copies(answers, answers[:, :3] @ [[1.0], [2.0], [4.0]]) == (None, None)
    levels = np.hstack([np.eye(3)[generator.integers(3, size=400)] for _ in range(4)])
    assert find_copies(levels, coin) == (None, None)
    assert find_copies(generator.normal(size=(400, 2)).round(1), coin) == (None, None)


def test_varied_targets_tell_copies_where_the_features_cannot():
    generator = np.random.default_rng(0)
    answers, values = generator.integers(2, size=(100, 4)).astype(float), generator.normal(size=(100, 1))
    copies = find_copies(np.tile(answers, (2, 1)), np.tile(values, (2, 1)))
    assert copies.same_inputs.tolist() == copies.same_answers.tolist() == [*range(100)] * 2


def scored_rows(table):
    return sorted(np.concatenate([split.rows.test for split in splits(table)]))


def test_in_time_known_customers_are_scored_unless_they_give_the_target_away():
    customers = np.arange(240) // 3 - np.arange(240) % 3 * 5
    frame = noise(date=DAYS, customer_id=customers)
    assert scored_rows(from_frame(frame)) == list(range(40, 240))
    assert "customer_id" in from_frame(frame).feature_names
    for table in (from_frame(frame, group="customer_id"), from_frame(frame.assign(y=np.sin(customers)))):
        assert "customer_id" not in table.feature_names
        assert 40 < len(scored_rows(table)) < 200
        assert_kept_together(splits(table), customers)
        assert "share their 'customer_id'" in splits(table)[0].notes[0]
    with pytest.raises(UserError, match=r"nothing to score.*--split kfold"):
        splits(from_frame(frame.assign(customer_id=PATIENTS % 20), group="customer_id"))


def test_a_later_copy_of_a_training_row_goes_unscored():
    frame = noise()
    frame.iloc[200:210] = frame.iloc[:10].to_numpy()
    assert scored_rows(from_frame(frame.assign(date=DAYS))) == [*range(40, 200), *range(210, 240)]
    assert scored_rows(from_frame(frame[:200], test=frame[200:])) == list(range(210, 240))


def test_shops_whose_features_never_change_are_scored_in_time():
    shops = noise(20).loc[np.arange(240) % 20].assign(date=DAYS[:12].repeat(20), y=(noise().y > 0).to_numpy())
    assert scored_rows(from_frame(shops)) == list(range(40, 240))


def test_knn_keeps_copies_together():
    frame = shuffled(pd.concat([noise(80, y=list("pq") * 40)] * 3))
    for split in task_of(graph := from_frame(frame, knn=2)).splits(graph, SplitSpec(), range(3)):
        parts = [
            set(frame.index[rows]) for rows in (split.rows.train, split.rows.validation, split.rows.test)
        ]
        assert sum(map(len, parts)) == 80
        assert sum(split.rows.sizes.values()) == 240
