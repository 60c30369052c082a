"""Any table reads back as it was written, and any damage gives a result or a user error."""

import csv
import gzip
import io
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from crfbench.data.loading import load
from crfbench.errors import UserError
from crfbench.problem import dense
from crfbench.spec import DataSpec
from crfbench.support import limits

WORDS = ["größe", "a,b", "a;b", 'say "hi"', "two\nlines", "=1+1", "[/red]", "#1", "it's", "a b", "50%"]


def random_frame(seed):
    generator = np.random.default_rng(seed)
    rows = int(generator.integers(25, 60))
    frame = pd.DataFrame(
        {
            "id": [f"{number:03d}" for number in generator.permutation(rows)],
            "real": (generator.normal(size=rows) * 10.0 ** generator.integers(-6, 9)).astype("float32"),
            "count": generator.integers(-5, 5, rows).astype(float),
            "word": np.resize(generator.choice(WORDS, 4, replace=False), rows),
            "flag": generator.random(rows) < 0.5,
            "day": pd.to_datetime(generator.integers(0, 2**31, rows), unit="s"),
            "y1": generator.integers(2, size=rows).astype(float),
            "y2": generator.integers(2, size=rows).astype(float),
        }
    ).astype({"real": float})
    for name in ("real", "count", "word", "y1"):
        frame.loc[generator.choice(np.arange(4, rows), 3), name] = None
    return frame


def as_arff(frame):
    def quoted(word):
        return "'" + word.replace("'", r"\'").replace("\n", r"\n") + "'"

    kinds = dict.fromkeys(frame, "numeric") | {
        "id": "string",
        "word": "{" + ",".join(map(quoted, sorted(frame.word.dropna().unique()))) + "}",
        "flag": "{True,False}",
        "day": "date",
    }
    rows = [",".join("?" if pd.isna(cell) else quoted(str(cell)) for cell in row) for row in frame.to_numpy()]
    return "\n".join(
        [*(f"@attribute {name} {kind}" for name, kind in kinds.items()), "@data", *rows]
    ).encode()


def as_workbook(frame):
    with pd.ExcelWriter(buffer := io.BytesIO()) as book:
        pd.DataFrame({"note": ["not this sheet"]}).to_excel(book, sheet_name="About")
        frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        for row in book.sheets["Data"]:
            for cell in row:
                cell.data_type = "s" if cell.data_type == "f" else cell.data_type
    return buffer.getvalue()


WRITERS = {
    "plain.csv": lambda frame: frame.to_csv(index=False).encode(),
    "quoted.csv": lambda frame: frame.to_csv(index=False, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "regional.csv": lambda frame: frame.to_csv(index=False, sep=";", decimal=",").encode(),
    "indexed.tsv": lambda frame: frame.to_csv(sep="\t", na_rep="NA").encode("utf-16"),
    "titled.txt": lambda frame: (
        f"# By hand\nSurvey\n\n{frame.to_csv(index=False, sep='|')}\n# End\n".encode()
    ),
    "packed.csv.gz": lambda frame: gzip.compress(frame.to_csv(index=False).encode(), mtime=0),
    "table.parquet": lambda frame: frame.set_index("id").astype({"word": "category"}).to_parquet(),
    "book.xlsx": as_workbook,
    "table.arff": as_arff,
}


def assert_holds(table, frame):
    levels = sorted(frame.word.dropna().unique())
    words = [*(frame.word == level for level in levels), frame.word.isna()]
    seconds = (frame.day - pd.Timestamp(0)).dt.total_seconds()
    expected = np.column_stack([frame.real, frame["count"], *words, frame.flag, seconds])
    np.testing.assert_allclose(dense(table.features), expected, rtol=1e-14)  # A workbook keeps 16 digits.
    np.testing.assert_array_equal(table.targets, frame[["y1", "y2"]])
    assert table.feature_names == (
        "real",
        "count",
        *(f"word={level}" for level in [*levels, "?"]),
        "flag",
        "day",
    )
    assert table.ids.tolist() == frame.id.tolist()


@pytest.mark.parametrize("file", WRITERS)
def test_a_random_table_reads_back_equal(read, file):
    for frame in map(random_frame, range(8)):
        assert_holds(read(WRITERS[file](frame), file=file, target="y?"), frame)


def test_a_dataframe_reads_as_its_file_would():
    for frame in map(random_frame, range(8)):
        for form in (frame, frame.convert_dtypes(), frame.set_index("id"), frame.astype(object)):
            assert_holds(load(DataSpec(source="frame", target="y?"), objects={"source": form}), frame)


def mutants(content, count):
    generator = np.random.default_rng(0)
    pieces = [b"", b'"', b",", b";", b"\t", b"\n", b"\r", b"#", b" ", b"\0", b"-", b"/", b"inf", b"9" * 30]
    for _ in range(count):
        mutant = bytearray(content)
        for _ in range(generator.integers(1, 4)):
            at = int(len(mutant) * generator.random() ** 2)
            mutant[at : at + generator.choice([0, 1, 1, 9, 10**6])] = pieces[generator.integers(len(pieces))]
        yield bytes(mutant)


@pytest.mark.parametrize("file", WRITERS)
def test_a_damaged_table_gives_a_result_or_a_user_error(read, file):
    refused = 0
    for mutant in mutants(WRITERS[file](random_frame(0)[:8]), 60):
        try:
            assert not np.isinf(dense(read(mutant, file=file, target="y?").features)).any()
        except UserError:
            refused += 1
    assert refused


def test_a_damaged_edge_list_gives_a_result_or_a_user_error(read):
    graphs = 0
    for mutant in mutants(b"from,to,weight\na,b,1\nb,c,0.5\nc,d,2\nd,a,1\n", 100):
        with suppress(UserError):
            graph = read("id,y\na,u\nb,v\nc,u\nd,v\n", target="y", edges=mutant.decode() + "\n")
            graphs += np.isfinite(graph.adjacency.data).all()
    assert 0 < graphs < 100


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1234.5,0\n-2,1\n",
        "x,y\r1234.5,0\r-2,1",
        " x , y ,\n 1234.5 , 0 ,\n   \n,,\n-2 , 1 ,\n",
        "x,y\n1234.5,0,\n-2,1,\n",
        "sep=;\nx;y\n1.234,5;0\n−2;1\n",
        "x;y\n1\u00a0234,5;0\n-2;1\n",
        'x,y\n"1,234.5",no\n# a remark\n-2e0,YES\n',
        "  x      y\n  1234.5 0\n  -2     1\n",
        '"x" "y"\n"a" 1234.5 0\n"b" -2 1\n',
        "# Saved by NumPy\n# x y\n1.2345e+03 0.0e+00\n-2.0e+00 1.0e+00\n",
        "X,Y\n1234.5,false\n-2,True\n",
    ],
)
def test_spellings_of_one_table(read, text):
    table = read(text, target="y")
    assert (table.features.tolist(), table.targets.tolist()) == ([[1234.5], [-2]], [[0], [1]])


def test_a_file_without_a_header_loses_no_row(read):
    table = read("5.1,3.5,ham\n4.9,3.0,spam\n4.7,3.2,ham\n", target="last:1")
    assert (table.feature_names, table.targets.tolist()) == (("column1", "column2"), [[0], [1], [0]])


@pytest.mark.parametrize(
    "dates",
    [
        "2024-02-01 2024-02-13",
        "01/02/2024 13/02/2024",
        "2/1/24 2/13/24",
        "01.02.2024 13.02.2024",
        "2024/02/01 2024/02/13",
        "1-Feb-2024 13-Feb-2024",
        "2024-02-01T01:00+01:00 2024-02-13T00:00Z",
    ],
)
def test_spellings_of_dates(read, dates):
    table = read("when,x,y\n{},1,0\n{},2,1\n".format(*dates.split()), target="y")
    assert (
        table.times.astype("datetime64[s]").tolist() == pd.to_datetime(["2024-02-01", "2024-02-13"]).tolist()
    )


def test_other_columns_settle_what_a_mark_means(read):
    assert read("a;b;y\n1.234;0,5;0\n2.000;1;1\n", target="y").features[:, 0].tolist() == [1234, 2000]
    assert read("a;b;y\n1.234;0.5;0\n2.000;1;1\n", target="y").features[:, 0].tolist() == [1.234, 2]
    assert read('a,b,y\n"1,234",0.5,0\n2,1,1\n', target="y").features[:, 0].tolist() == [1234, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n01/02/2024,0\n03/02/2024,1\n", "'01/02/2024' in line 2 .* day or the month first"),
        ("x,y\n2024-01-31,0\n2024-02-31,1\n", "'2024-02-31' in line 3 .* not a date"),
        ("x;y\n7;0\n1.234;1\n", "'1.234' in line 3 .* decimals or for thousands"),
        ('x,y\n"1,234",0\n7,1\n', "'1,234' in line 2 .* decimals or for thousands"),
        ('x,y\n"-1,234",0\n7,1\n', "'-1,234' in line 2 .* decimals or for thousands"),
        ("x,y\n1.5,0\n\n2.5,1\nabout 3,1\n", "'about 3' in line 5 .* --missing"),
        ("x,y\n1.5,0\ninf,1\n", "'inf' in line 3 .* not finite"),
        ("x,y\n1,0\n2,1\n3\n", "line 4: There are 2 columns, and this row has 1"),
        ('y,x,z\n0,1,a\n1,2,b\n0,3,"c\n1,4,d\n', "line 4: A quote is out of place"),
        ("n,x,y\na,1,0\nb,2,1\nTotal,3,1\n", "line 4: Remove this row of totals"),
        ("x,x,y\n1,2,0\n", "several columns named 'x'"),
        ("x,y\n", "has no rows"),
        ("\n \n", "is empty"),
    ],
)
def test_what_is_doubtful_or_broken_is_named(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text, target="y")


def test_a_column_that_cannot_be_read_may_be_ignored(read):
    assert read("x,z,y\n01/02/2024,1,0\n03/02/2024,2,1\n", target="y", ignore="x").feature_names == ("z",)


def test_a_file_over_a_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr("crfbench.data.columns.table.MAX_OUTPUTS", 1000)
    with pytest.raises(UserError, match="1,001 targets, and the limit is 1,000"):
        read("\n".join(",".join(f"{row}{n}" for n in range(1002)) for row in "y1"), target="last:1001")
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100_000)
    with pytest.raises(UserError, match="bytes, and the limit is 100,000"):
        read(gzip.compress(b"1,0\n" * 5_000_000), file="bomb.csv.gz", target="last:1")


def test_runs_of_spaces_part_columns_above_and_below_the_last_quote(read):
    table = read(
        '# by hand\n  a  "b  c"   y\r\n 1.5 \t 2.5 0  \r\n3.5   4.5 1\r\n  5.5 6.5    0 ', target="y"
    )
    assert table.feature_names == ("a", "b  c")
    assert table.features.tolist() == [[1.5, 2.5], [3.5, 4.5], [5.5, 6.5]]


@pytest.mark.parametrize("day", ["%Y-%m-%d", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%b %d, %Y", "%B %d %Y"])
@pytest.mark.parametrize("clock", [" %H:%M", " %I:%M %p", ", %I:%M:%S%p", " %H:%M:%S.%f +0000", " %H:%M UTC"])
@pytest.mark.parametrize("start", ["2024-05-05 00:00", "2024-05-31 13:01"])
def test_spellings_of_a_time_of_day(read, day, clock, start):
    moments = pd.to_datetime([start, "2024-06-13 12:30"])
    frame = pd.DataFrame({"when": moments.strftime(day + clock), "x": [1, 2], "y": [0, 1]})
    assert read(frame.to_csv(index=False), target="y").times.tolist() == [at.timestamp() for at in moments]


@pytest.mark.parametrize(
    "times",
    [("Aug 31 2024 10:05 a.m.", "Sept 2 2024 1:30 P.M."), ("2024-08-31T10:05z", "2024-09-02T13:30z")],
)
def test_dotted_halves_of_the_day_a_small_z_and_sept(read, times):
    moments = pd.to_datetime(["2024-08-31 10:05", "2024-09-02 13:30"])
    table = read("when,x,y\n{},1,0\n{},2,1\n".format(*times), target="y")
    assert table.times.tolist() == [at.timestamp() for at in moments]


def test_a_zone_with_a_local_name_is_not_taken_for_utc(read):
    with pytest.raises(UserError, match="not a date"):
        read("when,x,y\n1/13/2024 10:00 EST,1,0\n1/14/2024 10:00 EST,2,1\n", target="y")


@pytest.mark.parametrize("gap", ["", "?", "NA"])
def test_a_first_row_with_a_missing_value_is_neither_a_title_nor_a_header(read, gap):
    table = read(f"5.1,{gap},0\n4.9,3.0,1\n4.7,3.2,0\n", target="last:1")
    np.testing.assert_array_equal(table.features, [[5.1, np.nan], [4.9, 3.0], [4.7, 3.2]])


@pytest.mark.parametrize(
    "firsts",
    [
        ("2024-05-01", "2024-05-02", "2024-05-03", "2024-05-04"),
        ("30-Apr-24", "1-May-24", "2-May-24", "3-May-24"),
        ("s9", "s10", "s11", "s12"),
        ("ant", "bee", "cat", "dog"),
    ],
)
@pytest.mark.parametrize("gap", ["", "2.5"])
def test_a_first_row_that_starts_with_a_date_or_a_name_is_not_a_header(read, firsts, gap):
    rests = f"5.1,{gap},0", "4.9,3.0,1", "5.7,2.2,0", "5.0,2.4,1"
    table = read(
        "".join(f"{first},{rest}\n" for first, rest in zip(firsts, rests, strict=True)), target="last:1"
    )
    assert table.targets[:, 0].tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    "header",
    [
        "place,0,1,2",
        "place,2021,2020,2019",
        "place,773869,767541,771667",
        ",1,0,2",
        "place,2024-01-01,2024-01-02,2024-01-03",
    ],
)
def test_numbers_and_dates_may_name_the_columns(read, header):
    table = read(f"{header}\nant,0,1,2\nbee,1,0,3\ncat,2,1,0\n", target="last:1")
    assert table.target_names == (header.split(",")[-1],)


@pytest.mark.parametrize(
    ("spelled", "meant"),
    [
        (("31-May-24", "1-Jun-24"), ("2024-05-31", "2024-06-01")),
        (("01.05.24", "02.06.24"), ("2024-05-01", "2024-06-02")),
        (("Wednesday, May 1, 2024", "Monday, June 3, 2024"), ("2024-05-01", "2024-06-03")),
        (("Wed 1 May 2024 10:05", "Mon 3 Jun 2024 11:00"), ("2024-05-01 10:05", "2024-06-03 11:00")),
        (("May 2024", "June 2024"), ("2024-05-01", "2024-06-01")),
        (("Dec-2023", "Jan-2024"), ("2023-12-01", "2024-01-01")),
    ],
)
def test_a_spreadsheets_short_and_long_dates(read, spelled, meant):
    table = read(pd.DataFrame({"when": spelled, "x": [1, 2], "y": [0, 1]}).to_csv(index=False), target="y")
    assert table.times.tolist() == [at.timestamp() for at in pd.to_datetime(meant)]


@pytest.mark.parametrize("above", ["", "Survey,,,\n"])
def test_a_header_may_leave_a_column_without_a_name(read, above):
    table = read(f"{above}a,,c,y\n1,2,3,0\n4,5,6,1\n7,8,9,0\n", target="y")
    assert (table.feature_names, len(table.targets)) == (("a", "Unnamed: 1", "c"), 3)


@pytest.mark.parametrize(
    ("text", "missing"),
    [
        ("x;y\n1,5;0\n-9,5;1\n", "-9,5"),
        ("x,y\n1.5,0\ninf,1\n", "inf"),
        ("x,y\n1.5,0\n# a remark\n-,1\n", "-"),
    ],
)
def test_a_missing_value_is_named_as_the_file_spells_it(read, text, missing):
    np.testing.assert_array_equal(read(text, target="y", missing=missing).features, [[1.5], [np.nan]])


def test_a_column_of_very_many_words_is_free_text_and_may_be_the_id(read):
    names = [f"n{number}" for number in range(limits.MAX_CLASSES, -1, -1)]
    frame = pd.DataFrame({"user_id": names, "remark": names, "x": 0.5, "y": 1})
    table = read(frame.to_csv(index=False), target="y")
    assert (table.feature_names, table.ids.tolist()) == (("x",), names)
