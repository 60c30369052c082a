import math
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from crfbench.data.columns.table import make_table
from crfbench.data.formats.arff import meka_labels, mulan_labels, parse_arff, read_arff
from crfbench.data.relation import Column
from crfbench.errors import UserError

EXAMPLE = """% A comment
@RELATION 'trips: -C -1'

@attribute 'größe in m'\tREAL  % another
@attribute sky {clear, 'light rain', "?"}
@attribute note string
@attribute day date "dd.MM.yyyy 'at' HH:mm"
@attribute late{1,0}
@Data
1.5, 'light rain', 'it\\'s 5%, {wet}', '02.01.1970 at 00:01', 1
?\t'?'\tdry\t?\t0.0  % tabs
{0 -2e3, 3 '01.01.1970 at 01:00', 4 0}
"""
HEADER = "@relation r\n@attribute a numeric\n@attribute b {0,1}\n@data\n"


def dense(relation):
    return relation.values.toarray() if sparse.issparse(relation.values) else relation.values


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_every_type_and_form_of_row(tmp_path, encoding, newline):
    (path := tmp_path / "trips.arff").write_text(EXAMPLE, encoding, newline=newline)
    relation = read_arff(path)
    assert relation.columns == (
        Column("größe in m"),
        Column("sky", "nominal", ("clear", "light rain", "?")),
        Column("note", "string", ("", "it's 5%, {wet}", "dry")),
        Column("day", "date"),
        Column("late", "nominal", ("1", "0")),
    )
    expected = [[1.5, 1, 1, 86460, 0], [np.nan, 2, 2, np.nan, 1], [-2000, 0, 0, 3600, 1]]
    np.testing.assert_array_equal(dense(relation), expected)
    assert meka_labels(relation) == ["late"]


@st.composite
def relations(draw):
    """Columns, rows of values, and one of the ways to write them."""
    names = draw(st.lists(st.text(), min_size=1, max_size=4, unique=True))
    levels = st.sampled_from([[], ["0", "1"], ["1", "0"]]) | st.lists(st.text(), max_size=3, unique=True)
    kinds = [tuple(draw(levels)) for _ in names]
    numbers = st.just(0.0) | st.floats(allow_nan=False, allow_infinity=False)
    cells = [st.integers(0, len(kind) - 1) if kind else numbers for kind in kinds]
    if draw(st.booleans()):
        cells = [cell | st.just(math.nan) for cell in cells]
    rows = draw(st.lists(st.tuples(*cells), min_size=1, max_size=5))
    quote, comma = draw(st.sampled_from("'\"")), draw(st.sampled_from([",", ", ", "\t"]))

    def word(text):
        escapes = {"\\": "\\\\", quote: "\\" + quote, "\n": "\\n", "\r": "\\r"}
        return text if text.isalnum() else quote + text.translate(str.maketrans(escapes)) + quote

    lines = ["@relation r"]
    for name, kind in zip(names, kinds, strict=True):
        lines.append(
            f"@attribute {word(name)} " + (f"{{{comma.join(map(word, kind))}}}" if kind else "numeric")
        )
    lines.append("@data")
    is_sparse = draw(st.booleans())
    for row in rows:
        words = [
            "?" if math.isnan(v) else word(kind[v]) if kind else repr(v)
            for v, kind in zip(row, kinds, strict=True)
        ]
        entries = [f"{place} {words[place]}" for place, value in enumerate(row) if value != 0]
        lines.append(f"{{{comma.join(entries)}}}" if is_sparse else comma.join(words))
    return list(zip(names, kinds, strict=True)), rows, is_sparse, "\n".join(lines)


@settings(max_examples=100)
@given(relations())
def test_what_is_written_is_read_back(case):
    columns, rows, is_sparse, text = case
    relation = parse_arff(text, "written")
    assert [(column.name, column.levels) for column in relation.columns] == columns
    assert sparse.issparse(relation.values) == is_sparse
    np.testing.assert_array_equal(dense(relation), rows)


@pytest.mark.filterwarnings("error")
def test_rows_of_words_and_gaps_read_alike_by_both_routes():
    header = "@attribute a real\n@attribute b {'?','x ?',y}\n@attribute c string\n@data\n"
    rows = ["?, '?' ,why?", "1.5 , ? ,'a b'", " ? ,'x ?',?", "2,y,why? % a remark, ?"]
    expected = [[np.nan, 0, 1], [1.5, np.nan, 2], [np.nan, 1, np.nan], [2, 2, 1]]
    for last in ([], ["3 y why?"]):  # which has no commas, and so sends every row the slow way
        relation = parse_arff(header + "\n".join(rows + last), "words.arff")
        np.testing.assert_array_equal(relation.values[:4], expected)
        assert relation.column("c").levels == ("", "why?", "a b")


def test_a_mutated_file_gives_a_table_or_a_user_error():
    generator = np.random.default_rng(0)
    pieces = [*"{}'\"\\%,?@-.019 \n\tyMé\0", "", "", "nan", "inf", "9" * 30, "@data\n", "date"]
    tables = 0
    for text in [EXAMPLE, HEADER.replace(" r\n", " 'r: -C 1'\n") + "1,0\n2,1\n"] * 1500:
        for place in generator.integers(len(text), size=generator.integers(1, 4)):
            text = (
                text[:place] + pieces[generator.integers(len(pieces))] + text[place + generator.integers(3) :]
            )
        with suppress(UserError):
            relation = parse_arff(text, "mutant")
            tables += not np.isinf(make_table(relation, "mutant", meka_labels(relation)).targets).any()
    assert 100 < tables < 2000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1,0\n\n1,0,1", "line 7: This row has 3 values, and there are 2"),
        (HEADER + "1,0\n1,2", "line 6: 'b' must be one of '0, 1'.*not '2'"),
        (HEADER + "1,0\n1e999,1", "line 6: 'a' must be a finite number"),
        (HEADER + "?,?\n-?,0", "line 6: 'a' must be a finite number"),
        (HEADER + "1,nan", "line 5: 'b' must be one of"),
        (HEADER + "1_0,0", "line 5: 'a' must be a finite number"),
        (HEADER + "1,'0", "line 5: The quote .* never closed"),
        (HEADER + "1,0,{5}", "line 5: This row has a weight"),
        (HEADER + "{2 1}", "line 5: There is no attribute at position 2"),
        (HEADER + "{0 1,0 2}", "line 5: .* one position twice"),
        (HEADER + "{a 1}", "line 5: .* start with a position"),
        (HEADER + "{0 1", "line 5: A sparse row must have the form"),
        ("@attribute a real\n@attribute a real", "line 2: .*'a' is declared twice"),
        ("@attribute a {x,x}", "line 1: 'a' lists the value 'x' twice"),
        ("@attribute a {x,y", "line 1: .* one pair of braces"),
        ("@attribute top speed numeric", "line 1: .* A name with spaces needs quotes"),
        ("@attribute bag relational", "line 1: 'bag' is relational"),
        ("@attribute a date G", "line 1: The date field 'G'"),
        ("@attribute a date\n@data\n2001-13-01", "line 3: 'a' must be a date like 2001-04-03"),
        ("a,b\n1,2", "line 1: Expected @relation"),
        ("@data", "line 1: No @attribute"),
        ("@attribute a real", "ends with no @data"),
    ],
)
def test_an_error_names_its_line(text, message):
    with pytest.raises(UserError, match=f"bad.arff, .*{message}"):
        parse_arff(text, "bad.arff")


@pytest.mark.parametrize(("title", "labels"), [("r: -C 1", ["a"]), ("r: -C -1 -x 2", ["b"]), ("r-C 1", [])])
def test_mekas_count(title, labels):
    assert meka_labels(parse_arff(HEADER.replace(" r\n", f" '{title}'\n"), "meka")) == labels


def test_mulan_labels_are_found_at_any_depth(tmp_path):
    path = tmp_path / "labels.xml"
    path.write_text('<labels xmlns="urn:x"><label name="b"><label name="a"/></label></labels>', "utf-8")
    assert mulan_labels(path) == ["b", "a"]
    for text, message in [("<labels>", "not valid XML.*line 1"), ("<labels/>", "must list each label")]:
        path.write_text(text, "utf-8")
        with pytest.raises(UserError, match=message):
            mulan_labels(path)


def test_every_form_of_one_table_reads_the_same(fixtures):
    folder = fixtures / "samples" / "forms"
    relations = [read_arff(folder / f"{name}.arff") for name in ("meka-first", "meka-last", "sparse", "tabs")]
    hashes = {make_table(relation, "form", meka_labels(relation)).hash for relation in relations}
    assert hashes == {
        make_table(read_arff(folder / "mulan.arff"), "form", mulan_labels(folder / "mulan.xml")).hash
    }


def test_quotes_within_quotes_are_kept(fixtures):
    relation = read_arff(fixtures / "samples" / "liac" / "issue69.arff")
    assert relation.values.shape == (4, 4)
    assert relation.columns[0].levels == ('"mean"', '"median"', "most_frequent")
