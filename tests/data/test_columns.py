"""What a column's cells mean: encodings, headers, codes, units and dates, in training and in new data."""

import numpy as np
import pandas as pd
import pytest

from crfbench.data.formats.cell_types import infer_types
from crfbench.data.formats.frames import from_frame
from crfbench.errors import UserError
from crfbench.problem import dense
from crfbench.schema import Input

nan = np.nan


def csv_of(cells):
    """A table whose column `c` holds these cells."""
    rows = np.arange(len(cells))
    return pd.DataFrame({"c": cells, "x": np.sin(rows), "y": np.cos(3 * rows)}).to_csv(index=False)


def features_of(table):
    """Those that `c` gives."""
    return dense(table.features)[:, :-1].tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["São Paulo", "é", "ÄÖÜ", "à 70,39\xa0€"])
@pytest.mark.parametrize("rows", [1, 4, 3000])
def test_the_usual_encodings_need_no_option(read, encoding, word, rows):
    table = read(csv_of([word] * rows).encode(encoding), target="y")
    assert table.schema.inputs[0].levels == (word,)


@pytest.mark.parametrize(
    ("encoding", "word"), [("windows-1250", "Łódź"), ("shift_jis", "東京"), ("utf-16-le", "Москва")]
)
def test_another_encoding_is_named_once(read, encoding, word):
    schema = read(csv_of([word, "a"] * 2).encode(encoding), target="y", encoding=encoding).schema
    assert schema.inputs[0].levels == ("a", word)
    for saved_as in (encoding, "utf-8"):
        assert features_of(read(csv_of([word]).encode(saved_as), schema)) == [[1]]


def test_an_encoding_that_does_not_fit_is_refused(read):
    with pytest.raises(UserError, match="Name its --encoding"):
        read(b"c,y\n\x81\x8d,1\n", target="y")
    with pytest.raises(UserError, match="Unknown --encoding 'klingon'"):
        read("c,y\n1,1\n", target="y", encoding="klingon")


def sensors(header):
    speeds = np.random.default_rng(0).integers(40, 70, (30, 3))
    return pd.DataFrame(speeds, columns=header).to_csv(index=False)


@pytest.mark.parametrize("header", [(773869, 767541, 767542), (2021, 2020, 2019), (0, 1, 2), (3, 1, 2)])
@pytest.mark.parametrize("end", ["\n", ",\n"])
def test_numbers_unlike_their_columns_are_a_header(read, header, end):
    table = read(sensors(header).replace("\n", end), target="last:1")
    assert (table.target_names, len(table.targets)) == ((str(header[-1]),), 30)


@pytest.mark.parametrize("header", [(57, 41, 63), (400.5, 401.5, 402.5)])
def test_a_first_row_in_doubt_is_settled_by_an_option_or_a_name(read, header):
    text = sensors(header)
    with pytest.raises(UserError, match="Give --header or --no-header"):
        read(text, target="last:1")
    for headed, name in [(True, str(header[-1])), (False, "column3")]:
        table = read(text, target="last:1", header=headed)
        assert (table.target_names, len(table.targets)) == ((name,), 31 - headed)
        assert read(text, target=name).hash == read(text, table.schema).hash == table.hash


@pytest.mark.parametrize("answers", [("0", "1"), ("no", "yes")])
def test_a_second_header_is_refused_by_its_line(read, answers):
    rows = "".join(f"{answers[row % 2]},{'ab'[row % 3 > 0]}\n" for row in range(12))
    with pytest.raises(UserError, match="line 2: This row is like a second header"):
        read(f"pets,club\nAny pets?,Which club?\n{rows}", target="club", knn=2)


def test_missing_is_a_level_and_na_among_codes_is_another(read):
    table = read(csv_of(["EU", "NA", "", "EU", "?"]), target="y")
    assert table.feature_names == ("c=EU", "c=NA", "c=?", "x")
    assert features_of(table) == np.eye(3)[[0, 1, 2, 0, 2]].tolist()
    for cells, levels in [(["NA"], [1]), (["NA", "NA"], [1, 1]), (["", ""], [2, 2])]:
        assert features_of(read(csv_of(cells), table.schema)) == np.eye(3)[levels].tolist()
    schema = read(csv_of(["red", "NA", "", "red"]), target="y").schema
    assert schema.inputs[0].levels == ("red", "")


@pytest.mark.parametrize(
    ("others", "options", "is_class"),
    [
        (("APAC", "EU"), {}, True),
        (("APAC", "EMEA"), {}, True),
        (("APAC", "EU"), {"missing": "NA"}, False),
        (("cat", "dog"), {}, False),
        (("HIGH", "LOW"), {}, False),
        (("NO", "YES"), {}, False),
    ],
)
def test_na_is_a_class_only_among_codes_like_it(read, others, options, is_class):
    graph = read(csv_of([*others, "NA"] * 2), target="c", knn=1, **options)
    assert graph.labels.tolist() == [0, 1, 2 if is_class else -1] * 2
    assert read(csv_of(["NA"]), graph.schema).labels.tolist() == [2 if is_class else -1]


@pytest.mark.parametrize(
    ("cells", "unit"),
    [
        (("CHF 1'234.50", "CHF -2", "CHF 0.25"), "CHF"),
        (("1.234,50\xa0€", "−2\xa0€", "0,25\xa0€"), "€"),
        (("$1,234.50", "-$2", "$.25"), "$"),
        (("R$ 1234.5", "(R$2.00)", "R$0.25"), "R$"),
        (("1234.5 kg", "-2kg", "0.25 kg"), "kg"),
        (("1234.5%", "-2 %", "0.25%"), "%"),
        (("1234.5 m²", "-2 m²", "2.5e-1 m²"), "m2"),
        (("1234.5 °C", "-2 °C", "0.25 °C"), "°C"),
    ],
)
def test_one_unit_throughout_is_a_number(read, cells, unit):
    table = read(csv_of([*cells, ""]), target="y")
    np.testing.assert_array_equal(features_of(table), [[1234.5], [-2], [0.25], [nan]])
    assert table.schema.inputs[0].unit == unit
    assert features_of(read(csv_of(cells[:1]), table.schema)) == [[1234.5]]


@pytest.mark.parametrize("odd", ["3.5 lb", "3.5", "$3.50"])
def test_mixed_units_are_refused(read, odd):
    with pytest.raises(UserError, match=r"line 4 .* not a number in the unit 'kg'"):
        read(csv_of(["1.5 kg", "2.5 kg", odd]), target="y")


@pytest.mark.parametrize("amounts", [("500 g", "2 kg"), ("500g", "2kg"), ("$5", "€3"), ("90 s", "2 min")])
def test_a_few_whole_numbers_in_mixed_units_are_refused(read, amounts):
    with pytest.raises(UserError, match=rf"'{amounts[1]}' in line 3 .* not a number in the unit"):
        read(csv_of(amounts * 3), target="y")
    assert read(csv_of(amounts * 3), target="y", nominal="c").schema.inputs[0].levels == tuple(
        sorted(amounts)
    )


@pytest.mark.parametrize(
    "levels",
    [
        ("1", "2", "5+"),
        ("2", "3", "5more"),
        ("1A", "2B"),
        ("1 year", "2 years"),
        ("1 year", "10+ years", "6 months"),
    ],
)
def test_a_few_whole_numbers_with_a_word_or_a_suffix_are_levels(read, levels):
    assert read(csv_of(levels * 3), target="y").schema.inputs[0].levels == levels


@pytest.mark.parametrize(
    ("trained", "new"), [("{} kg", "3 lb"), ("${}", "€3"), ("{}%", "0.3"), ("{}", "3 kg")]
)
def test_another_unit_than_in_training_is_refused(read, trained, new):
    schema = read(csv_of([trained.format(1.5), trained.format(2.5)]), target="y").schema
    with pytest.raises(UserError, match=r"and was a number .* in training"):
        read(csv_of([new]), schema)


@pytest.mark.parametrize(
    ("trained", "new"), [("{} kg", "3 lb"), ("${}", "€3"), ("{}%", "0.3"), ("{}", "3 kg")]
)
def test_a_target_in_another_unit_than_in_training_is_refused(read, trained, new):
    training = csv_of([trained.format(1.5), trained.format(2.5), trained.format(9.5)])
    schema = read(training, target="c").schema
    refusal = r"'c' is .* in line 2 .* and was a number .* in training"
    with pytest.raises(UserError, match=refusal):
        read(csv_of([new]), schema)
    with pytest.raises(UserError, match=refusal):
        read(training, target="c", test=csv_of([new]))


@pytest.mark.parametrize(("new", "value"), [("3 kg", 3), ("3", 3), ("", nan)])
def test_a_new_target_may_have_the_unit_of_training_or_none(read, new, value):
    schema = read(csv_of(["1.5 kg", "2.5 kg", "9.5 kg"]), target="c").schema
    np.testing.assert_array_equal(read(csv_of([new]), schema).targets, [[value]])


@pytest.mark.parametrize(
    "codes", [("A1", "A2"), ("1st", "2nd"), ("SKU 1", "SKU 2"), ("1-5", "6-10"), ("4", "5+")]
)
def test_codes_with_digits_are_no_amounts(read, codes):
    assert read(csv_of(codes * 3), target="y").schema.inputs[0].levels == codes


def test_codes_with_leading_zeros_are_nominal_wherever_the_first_one_stands(read):
    schema = read(csv_of(["94110", "10001"] * 200 + ["02134"]), target="y").schema
    assert schema.inputs[0].levels == ("02134", "10001", "94110")
    assert features_of(read(csv_of(["94110"]), schema)) == [[0, 0, 1]]
    assert features_of(read(csv_of(["10001", "2134"]), schema)) == [[0, 1, 0], [1, 0, 0]]
    assert features_of(read(csv_of(["0", "10", "0.5"]), target="y")) == [[0], [10], [0.5]]


def test_nominal_declares_codes_in_test_rows_too(read):
    table = read(csv_of([7, 30, 100, 7]), target="y", nominal="c", test=csv_of([100]))
    assert table.feature_names == ("c=7", "c=30", "c=100", "x")
    assert features_of(table) == np.eye(3)[[0, 1, 2, 0, 2]].tolist()


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        (Input(name="c"), ["02134", "10001"], [2134, 10001]),
        (Input(name="c"), ["20240131", "20240201"], [20240131, 20240201]),
        (Input(name="c", kind="nominal", levels=("AS", "EU")), ["EU", "NA", ""], [1, nan, nan]),
        (Input(name="c", kind="nominal", levels=("10 kg", "5 kg")), ["5 kg", "10 kg"], [1, 0]),
        (Input(name="c", kind="nominal", levels=("2024Q1", "2024Q2")), ["2024Q2", "2024Q1"], [1, 0]),
    ],
)
def test_the_schema_alone_says_how_a_new_column_is_read(read, column, cells, expected):
    schema = read(csv_of([1.5, 2.5]), target="y").schema
    schema = schema.model_copy(update={"inputs": (column, schema.inputs[1])})
    np.testing.assert_array_equal(read(csv_of(cells), schema).features[:, 0], expected)


def first_column(cells):
    relation = infer_types(from_frame(pd.DataFrame({"c": cells}), "frame"))
    return relation.columns[0], relation.numbers("c")


@pytest.mark.parametrize(
    ("spelled", "meant"),
    [
        ("2024-W05", "2024-01-29"),
        ("2025W01-2", "2024-12-31"),
        *((quarter, "2024-04-01") for quarter in ("2024Q2", "2024-Q2", "Q2 2024")),
        *((month, "2024-04-01") for month in ("2024-04", "04/2024", "2024M04", "Apr-24", "2024 April")),
        *((day, "2024-01-31") for day in ("20240131", "31JAN2024", "January 31st, 2024", "2024年1月31日")),
        *(
            (stamp, "2024-01-31 12:00")
            for stamp in ("20240131T120000", "20240131120000", "20240131T1300+0100")
        ),
        ("Wed Jan  3 12:00:00 UTC 2024", "2024-01-03 12:00"),
        ("2024-01-31 12:00:00.25-05:30", "2024-01-31 17:30:00.25"),
    ],
)
def test_more_spellings_of_dates_beside_a_blank(spelled, meant):
    column, seconds = first_column(["", spelled])
    assert column.kind == "date"
    np.testing.assert_array_equal(seconds, [nan, pd.Timestamp(meant).timestamp()])


def test_whole_numbers_are_dates_only_if_every_one_is():
    assert first_column([20240131, 20240201])[0].kind == "date"
    assert first_column([20240130, 20240131, 20240132])[1].tolist() == [20240130, 20240131, 20240132]


def test_a_short_year_that_may_come_first_is_in_doubt():
    days = pd.date_range("2024-01-10", periods=15)
    assert first_column(days.strftime("%d-%m-%y"))[1].tolist() == [day.timestamp() for day in days]
    assert first_column(days.strftime("%y-%m-%d"))[0].fault


def test_a_number_among_a_dataframes_dates_is_not_a_moment_in_1970():
    column, _ = first_column([pd.Timestamp("2024-01-01"), 45310, pd.Timestamp("2024-01-02")])
    assert column.fault.row == 1


def test_ids_with_leading_zeros_still_name_rows_and_groups(read):
    rows = np.arange(120)
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=120), "y": rows // 3 % 2})
    frame = frame.assign(
        visit_id=[f"{row:04}" for row in rows], patient_id=[f"{row // 3:03}" for row in rows]
    )
    table = read(frame.to_csv(index=False), target="y")
    assert (table.feature_names, table.ids[7], table.schema.group) == (("x",), "0007", "patient_id")
    assert len(np.unique(table.groups.together)) == 40
