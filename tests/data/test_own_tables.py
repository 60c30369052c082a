import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from crfbench.data.loading import load, read_columns
from crfbench.errors import UserError
from crfbench.schema import Schema
from crfbench.spec import DataSpec, SplitSpec
from crfbench.tasks import task_of

nan = np.nan
SURVEY = """id,size,sky,zone,rain,wind
007,1.50,sun,1,no,1
7,-999,fog,2,Yes,
NA,3,rain,x,,0
b,4,sun,1,no,0
"""


def from_frame(frame, **options):
    return load(DataSpec(source="frame", **options), objects={"source": frame})


def said(data, text):
    return any(text in note for note in data.notes)


def default_split(table):
    return task_of(table).splits(table, SplitSpec(), [0])[0]


@pytest.mark.parametrize(
    "target", ["wind,rain", ("rain", "wind"), "last:2", "rain..wind", "Rain..Wind", "[rw]*", "RAIN, wind"]
)
def test_ways_to_name_the_targets(read, target):
    table = read(SURVEY, target=target)
    assert (table.task, table.target_names) == ("multilabel", ("rain", "wind"))
    np.testing.assert_array_equal(table.targets, [[0, 1], [1, nan], [nan, 0], [0, 0]])
    assert table.schema.words == {"rain": ("no", "Yes")}


def test_an_exact_name_wins_over_a_pattern(read):
    assert read('x,"a,b",a,b*,bc\n1,0,1,0,1\n', target=("a,b", "b*")).target_names == ("a,b", "b*")


def test_ignore_never_drops_a_target_and_missing_is_missing(read):
    table = read(SURVEY, target="last:2", ignore="sky..wind", missing="-999")
    assert (table.feature_names, table.target_names) == (("size",), ("rain", "wind"))
    np.testing.assert_array_equal(table.features[:, 0], [1.5, nan, 3, 4])


def test_ids_row_numbers_free_text_and_empty_columns_are_not_features(read):
    rows = np.arange(30)
    frame = pd.DataFrame(
        {
            "userId": rows * 7,
            "shop_id": rows % 4,
            "remark": [f"note {n}" for n in rows],
            "void": nan,
            "y": rows % 2,
        }
    )
    table = read(frame.to_csv(), target="y")
    assert (table.feature_names, table.schema.id) == (("shop_id",), "userId")
    assert all(said(table, text) for text in ("numbers: 'Unnamed: 0'", "text: 'remark'", "empty: 'void'"))
    assert read(frame.to_csv(index_label="n"), target="y").feature_names == ("shop_id",)


def test_ids_too_long_for_a_float_are_still_ids(read):
    ids = [str(10**18 + number) for number in range(3)]
    table = read("user_id,x,y\n{},0.5,0\n{},1.5,1\n{},2.5,0\n".format(*ids), target="y")
    assert (table.feature_names, table.ids.tolist()) == (("x",), ids)


def test_a_sparse_arff_stays_sparse_with_missing_values(read):
    header = "".join(f"@attribute a{n} numeric\n" for n in range(40))
    table = read(header + "@data\n{0 1,5 -1}\n{7 2}\n", file="a.arff", target="first:1", missing="-1")
    assert sparse.issparse(table.features)
    np.testing.assert_array_equal(table.features.data, [nan, 2])


def series(rows=200):
    values = np.random.default_rng(0).normal(size=rows + 4).cumsum()
    days = pd.date_range("2024-01-01", periods=rows)
    return pd.DataFrame({"day": days, "now": values[:-4], "y": values[4:]})


def test_letters_that_could_be_truths_are_codes_among_other_letters(read):
    table = read("code,sex\nF,M\nN,F\nT,F\nF,M\n", target="sex")
    assert (table.feature_names, table.targets[:, 0].tolist()) == (
        ("code=F", "code=N", "code=T"),
        [1, 0, 0, 1],
    )
    assert said(table, "the positive class is 'M'")
    assert said(read("code\nY\n", table.schema), "never saw")


def test_a_leak_and_a_stretch_of_zeros_are_pointed_out():
    frame = series().assign(now=np.random.default_rng(1).normal(size=200))
    assert not said(from_frame(frame, target="y"), "all but equal")
    frame.loc[20:99, "y"] = 0
    table = from_frame(frame.assign(copy=3 - 2 * frame.y + frame.now / 100), target="y")
    assert table.task == "regression"
    assert said(table, "'y': 'copy'.")
    assert said(table, "0 for 80 rows on end, from row 21. If 0 means null, give --task hybrid")


def test_a_test_file_or_a_split_column_is_the_default_split(read):
    apart = read("x,c,y\n1,a,0\n2,b,1\n3,a,1\n", target="y", test="y,c,x\n1,b,4\n0,a,5\n")
    text = "x,c,split,y\n1,a,train,0\n2,b,Val,1\n3,a,train,1\n4,b,test,1\n5,a,test,0\n"
    for table in (apart, read(text, target="y")):
        split = default_split(table)
        assert (table.hash, split.name) == (apart.hash, "public")
        assert (split.rows.train.tolist(), split.rows.test.tolist()) == ([0, 1, 2], [3, 4])


@pytest.mark.parametrize("structure", ["to,weight,from\na,2,c\nb,1,c\n", "c a 2\nb c 1\na c 1\n"])
def test_a_structure_joins_targets_by_name(read, structure):
    table = read("x,a,b,c\n1,2,3,4\n", target="last:3", structure=structure)
    assert table.structure.tolist() == [[0, 0, 2], [0, 0, 1], [2, 1, 0]]


def test_a_named_table_takes_ignore_and_structure():
    whole = load(DataSpec(source="gcrf-sample:rows=20,outputs=3"))
    spec = DataSpec(source=whole.name, ignore="last:21", structure="pairs")
    table = load(spec, objects={"structure": pd.DataFrame({"from": ["y0"], "to": ["y2"]})})
    np.testing.assert_array_equal(table.features, whole.features[:, :2])
    assert table.structure.tolist() == [[0, 0, 1], [0, 0, 0], [1, 0, 0]]
    np.testing.assert_array_equal(load(DataSpec(source=whole.name), table.schema).features, table.features)
    with pytest.raises(UserError, match="has 2 features and the model takes 20"):
        load(DataSpec(source="gcrf-sample:features=2"), whole.schema)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "rian"}, "Did you mean 'rain'"),
        ({"target": "q*"}, "Unknown column 'q\\*'. The columns are 'id', 'size'"),
        ({"target": "last:9"}, "has 6 columns"),
        ({"target": "sky"}, "--knn 10"),
        ({"ignore": "nothing"}, "Unknown column 'nothing'"),
        ({"id": "rain"}, "both a target and the --id"),
        ({"time": "sky"}, "to serve as the time"),
        ({"task": "node"}, "needs a graph"),
        ({"task": "regression", "knn": 2}, "--knn does not apply"),
        ({"target": "size", "task": "multilabel"}, "needs labels of 0 and 1"),
        ({"test": "size,sky,zone\n1,sun,1\n"}, "test.csv: Unknown column 'rain'"),
        ({"test": "absent.csv"}, "no file absent.csv, which --test names"),
        ({"structure": "rain,snow\n"}, "line 1: 'snow' is not one of the targets"),
        ({"structure": "rain,rain\n"}, "joins no two targets"),
    ],
)
def test_an_option_that_does_not_fit_is_an_error(read, options, message):
    with pytest.raises(UserError, match=message):
        read(SURVEY, **{"target": "rain"} | options)


@pytest.mark.parametrize("source", ["sbm:nodes=30", "gcrf-sample:rows=10"])
@pytest.mark.parametrize("key", ["target", "id", "time", "edges", "knn", "test", "missing"])
def test_ready_made_data_takes_no_option_for_files(source, key):
    with pytest.raises(UserError, match=f"--{key} does not apply"):
        load(DataSpec(source=source, **{key: "1"}))


@pytest.fixture
def schema(read):
    return Schema.model_validate_json(read(SURVEY, target="last:2", missing="-999").schema.model_dump_json())


def test_new_rows_are_read_as_training_was(read, schema):
    table = read("zone,extra,sky,size\n2.0,?,fog,-999\n1,?,hail,5\n", schema)
    assert (table.task, table.feature_names, table.target_names) == (
        "multilabel",
        schema.features,
        ("rain", "wind"),
    )
    np.testing.assert_array_equal(table.features, [[nan, 1, 0, 0, 0, 1, 0], [5, nan, nan, nan, 1, 0, 0]])
    assert (len(table.labelled), table.ids, table.schema.id) == (0, None, None)
    assert said(table, "'sky' that training never saw count as missing: 'hail'")
    one = read("rain,zone,sky,size,id\ntrue,x,sun,2,01\n", schema)
    assert (one.ids.tolist(), one.targets[0, 0], one.features.tolist()) == (
        ["01"],
        1,
        [[2, 0, 0, 1, 0, 0, 1]],
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("size,zone\n1,1\n", "no column 'sky'"),
        ("size,sky,zone\n,sun,1\n-999,fog,1\n", "column 'size' of data.csv is empty"),
        ("size,sky,zone\nbig,sun,1\n", "'size' is 'big' in line 2"),
        ("size,sky,zone\n2024-01-01,sun,1\n", "was a number in training"),
        ("size,sky,zone,rain\n1,sun,1,maybe\n", "'maybe' .* must be 'no' or 'Yes'"),
        ("size,sky,zone,wind\n1,sun,1,2\n", "'wind' is '2'"),
    ],
)
def test_new_rows_that_do_not_fit_are_named(read, schema, text, message):
    with pytest.raises(UserError, match=message):
        read(text, schema)


def test_a_blank_in_a_single_new_row_is_a_missing_value(read):
    days = "".join(f"{day},{'ab'[day % 2]},2024-01-{28 - day % 5},{day}.5,{day % 2}\n" for day in range(1, 9))
    schema = read(f"size,sky,seen,x,y\n{days}", target="y").schema
    np.testing.assert_array_equal(read("size,sky,seen,x\n,,,2\n", schema).features, [[nan, nan, nan, 2]])


def test_options_cannot_contradict_a_model(read, schema):
    assert read(SURVEY, schema, target="last:2", ignore="id").feature_names == schema.features
    for options in ({"target": "size"}, {"ignore": "sky"}, {"task": "regression"}):
        with pytest.raises(UserError, match="The model"):
            read(SURVEY, schema, **options)


def test_kept_columns_are_as_written_and_line_up(read):
    read(SURVEY.replace("\n7,", "\n,,,,,\n7,"), target="rain", test=SURVEY)
    kept = read_columns(DataSpec(source="data.csv", test="test.csv"), ["s*", "id"])
    assert list(kept) == ["size", "sky", "id"]
    assert kept["size"].tolist() == ["1.50", "-999", "3", "4"] * 2
