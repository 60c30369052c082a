"""Inferring each column's type from its cells. A column that cannot be read is no error until something needs it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crfbench.data.formats.dates import date_readings, look_like_dates, looks_like_a_date
from crfbench.data.formats.numbers import assumed_decimal_mark, number_readings, split_units
from crfbench.data.formats.sheet import Sheet, as_text, is_ascii, is_text, regex_matches
from crfbench.data.relation import (
    MISSING,
    Column,
    Fault,
    Relation,
    are_booleans,
    has_fractions,
    normalize_text,
    parse_number,
)
from crfbench.errors import UserError
from crfbench.support.limits import MAX_CLASSES, MAX_LEVELS, MAX_ROWS, require_memory, require_within

_FEW_LEVELS = 20
_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?")
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
_SUFFIX_OF_A_CODE = re.compile(r"[a-z]|st|nd|rd|th|am|pm", re.IGNORECASE)  # as in 2B, 1st and 9am

_TypedColumn = tuple[Column, np.ndarray]


def infer_types(sheet: Sheet, missing: Sequence[str] = ()) -> Relation:
    """The sheet's columns as numbers, dates, levels or free text. `missing` adds to the words for no value."""
    rows, width = sheet.cells.shape
    require_within(MAX_ROWS, rows, "rows", sheet.source, "Use a sample of them.")
    require_memory(16 * rows * width, f"Reading {sheet.source}")
    _refuse_a_row_of_totals(sheet)
    missing_words = pa.array([*MISSING, *missing], pa.large_string())
    missing_numbers = number_readings(missing_words[len(MISSING) :])[sheet.decimal or "."]
    columns = []
    matrix = np.empty((rows, width), order="F")
    for name, cells, values in zip(sheet.cells.column_names, sheet.cells.columns, matrix.T, strict=True):
        column, values[:] = _infer_column(sheet, name, cells, missing_words)
        if missing and column.kind == "numeric":
            values[np.isin(values, missing_numbers)] = np.nan
        if np.isinf(values).any():
            column = replace(column, fault=Fault(int(np.isinf(values).argmax()), "which is not finite"))
        columns.append(column)
    _refuse_a_second_header(sheet, columns, matrix)
    return Relation(
        sheet.source,
        tuple(columns),
        matrix,
        index=sheet.index,
        notes=sheet.notes,
        locate=sheet.locate,
        original_text=lambda name: np.asarray(sheet.text(name), dtype=object),
    )


def _refuse_a_row_of_totals(sheet: Sheet) -> None:
    """A last row that starts with a word such as `Total`, which no other row starts with."""
    if len(sheet.cells) <= 2 or not sheet.cells.num_columns or not is_text(sheet.cells.column(0)):
        return
    first_column = sheet.cells.column(0)
    word = first_column[-1].as_py() or ""
    if _TOTAL.fullmatch(word.strip()) and pc.sum(pc.equal(first_column, word)).as_py() == 1:
        raise UserError(f"{sheet.source}, {sheet.locate(len(first_column) - 1)}: Remove this row of totals.")


def _refuse_a_second_header(sheet: Sheet, columns: Sequence[Column], matrix: np.ndarray) -> None:
    """A first row of nothing but words that never recur, in columns whose other values do."""
    columns_with_repeats = 0
    for column, values in zip(columns, matrix.T, strict=True):
        if len(values) and not np.isnan(values[0]):
            if not column.levels or (values[1:] == values[0]).any():
                return
            columns_with_repeats += len(column.levels) <= len(values) / 2
    if columns_with_repeats > 1:
        raise UserError(f"{sheet.source}, {sheet.locate(0)}: This row is like a second header. Remove it.")


def _infer_column(sheet: Sheet, name: str, cells: pa.ChunkedArray, missing: pa.Array) -> _TypedColumn:
    """A type that the file settles is kept. Text is tried as dates, then as numbers, and else is levels."""
    if pa.types.is_float64(cells.type):
        return Column(name), cells.to_numpy()
    is_whole = pa.types.is_integer(cells.type) and not looks_like_a_date(str(pc.min(cells)))
    if is_whole or pa.types.is_floating(cells.type) or pa.types.is_null(cells.type):
        return Column(name), cells.cast(pa.float64(), safe=False).to_numpy()
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
        ticks = cells.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy()
        column = Column(name, "date" if pa.types.is_timestamp(cells.type) else "numeric")
        return column, ticks / _TICKS_PER_SECOND[cells.type.unit]

    text = as_text(cells)
    parsed = _parse_with_arrow(text, sheet, missing)
    if parsed is not None:
        return _infer_column(sheet, name, parsed, missing)
    words = _TextColumn(name, text, missing)
    if not len(words.distinct):
        return Column(name), np.full(len(cells), np.nan)
    if typed := _try_dates(words) or _try_numbers(words, sheet):
        return typed
    if _are_region_codes(words.distinct):  # NA is then North America or Namibia, unless --missing names it.
        words = _TextColumn(name, text, missing[1:])
    return _as_levels(words)


def _parse_with_arrow(text: pa.ChunkedArray, sheet: Sheet, missing: pa.Array) -> pa.ChunkedArray | None:
    """A fast path: plain numbers or ISO dates, if Arrow can read every one."""
    first = text[0].as_py() if len(text) else ""
    is_number = parse_number(first) is not None and not looks_like_a_date(first)
    has_decimal_point = assumed_decimal_mark(sheet.decimal, sheet.has_semicolons) == "."
    if is_number and has_decimal_point and not _has_leading_zero(text):
        arrow_type = pa.float64()
    elif _ISO_DATE.fullmatch(first):
        arrow_type = pa.timestamp("s")
    else:
        return None
    is_missing = pc.is_in(text, missing)
    if pc.any(is_missing).as_py():
        text = pc.if_else(is_missing, None, text)
    try:
        parsed = text.cast(arrow_type)
    except pa.ArrowInvalid:
        return None
    has_word_like_nan = is_number and pc.any(pc.is_nan(parsed)).as_py()  # such as the name `Nan`
    return None if has_word_like_nan else parsed


def _has_leading_zero(text: pa.Array | pa.ChunkedArray) -> bool:
    """Whether any is a code such as 007."""
    after_zero = pc.utf8_slice_codeunits(text.filter(pc.starts_with(text, "0")), 1)
    return bool(pc.any(pc.ascii_is_decimal(after_zero)).as_py())


def _are_region_codes(words: pa.Array) -> bool:
    are_capitals = regex_matches(words, r"^[A-Z]{2,5}$").all()
    has_region = are_capitals and regex_matches(words, r"^([A-Z]{2}|APAC|EMEA)$").any()
    return bool(has_region) and not are_booleans(words.to_pylist())


class _TextColumn:
    """A column of text, dictionary-encoded so that each word is read once.

    Attributes:
        distinct: its words in order of appearance, without those that mean "missing".
        codes: each row's position among them, or -1.
        known_rows: the number of rows that have a word.
    """

    def __init__(self, name: str, text: pa.ChunkedArray, missing: pa.Array) -> None:
        encoded = text.combine_chunks().dictionary_encode()
        is_value = ~np.asarray(pc.is_in(encoded.dictionary, missing))
        self.name = name
        self.distinct = encoded.dictionary.filter(is_value)
        self.codes = np.where(is_value, is_value.cumsum() - 1, -1)[encoded.indices.to_numpy()]
        self.known_rows = int((self.codes >= 0).sum())

    def by_row(self, by_word: np.ndarray) -> np.ndarray:
        return np.append(by_word, np.nan)[self.codes]

    def in_most_rows(self, is_chosen: np.ndarray) -> bool:
        return is_chosen[self.codes[self.codes >= 0]].mean() > 0.5

    def unreadable(self, is_wrong: np.ndarray, reason: str) -> _TypedColumn:
        """The column as text, with the first wrong word as its fault."""
        column, values = _as_levels(self)
        row = (self.codes == is_wrong.argmax()).argmax()
        return replace(column, kind="string", fault=Fault(int(row), reason)), values


def _try_numbers(words: _TextColumn, sheet: Sheet) -> _TypedColumn | None:
    """None where the column is not meant as numbers."""
    if not words.in_most_rows(regex_matches(words.distinct, r"\d|(?i:inf)")):
        return None
    with_point, with_comma = number_readings(words.distinct).values()
    units = np.full(len(words.distinct), "")
    if np.isnan(with_point).any() and np.isnan(with_comma).any():
        amounts, units = split_units(words.distinct)
        with_point, with_comma = number_readings(amounts).values()
    values = min(with_point, with_comma, key=_count_nan)
    is_number = ~np.isnan(values)
    are_whole = not has_fractions(values)
    if not words.in_most_rows(is_number) or (are_whole and _has_leading_zero(words.distinct)):
        return None

    [(unit, _)] = Counter(units[is_number].tolist()).most_common(1)
    is_odd = ~is_number | (units != unit)
    if is_odd.any():
        # An odd word is a mistake, unless it is a level such as `5+`, or one of many codes such as `A/5 21`.
        are_few = are_whole and len(values) < min(_FEW_LEVELS, words.known_rows)
        are_levels = are_few and not (is_number.all() and _are_different_units(set(units) - {""}))
        are_codes = _count_nan(values) > _FEW_LEVELS or len(set(units)) > _FEW_LEVELS
        if are_levels or are_codes:
            return None
        usual = f"a number in the unit '{unit}'" if unit else "a plain number with no unit"
        return words.unreadable(is_odd, f"which is not {usual} like the rest of the column")

    depends_on_mark = with_point != with_comma
    if depends_on_mark.any() and not np.isnan(with_point + with_comma).any():
        comma_may_group = (np.abs(with_point) > np.abs(with_comma)).any()
        if sheet.decimal is None and (sheet.has_semicolons or comma_may_group):
            reason = "whose mark may be for decimals or for thousands (write 1234 or 1.2340)"
            return words.unreadable(depends_on_mark, reason)
        values = with_comma if sheet.decimal == "," else with_point
    return Column(words.name, unit=unit), words.by_row(values)


def _are_different_units(suffixes: set[str]) -> bool:
    """True of `g` and `kg`, but not of `year` and `years`, nor of the suffixes in `1st` and `2nd`."""
    singulars = {suffix.removesuffix("s") for suffix in suffixes}
    return len(singulars) > 1 and not all(map(_SUFFIX_OF_A_CODE.fullmatch, suffixes))


def _try_dates(words: _TextColumn) -> _TypedColumn | None:
    """None where the column is not meant as dates."""
    if not words.in_most_rows(look_like_dates(words.distinct)):
        return None
    best, *others = sorted(date_readings(words.distinct), key=_count_nan)
    if np.isnan(best).any():
        if regex_matches(words.distinct, r"^\d+$").all():  # numbers, of which some happen to be like 20240131
            return None
        return words.unreadable(np.isnan(best), "which is not a date like the rest of the column")
    for other in others:
        if not np.isnan(other).any() and (other != best).any():
            reason = "which may have the day or the month first (write 2024-01-31)"
            return words.unreadable(other != best, reason)
    return Column(words.name, "date"), words.by_row(best)


def _as_levels(words: _TextColumn) -> _TypedColumn:
    """Text is nominal if its values recur, and else free text. The levels are sorted."""
    distinct = words.distinct
    if not is_ascii(distinct):
        distinct = pa.array(map(normalize_text, distinct.to_pylist()))
    elif len(distinct) > MAX_CLASSES:  # Too many for levels or classes, so they need no sorting.
        return Column(words.name, "string", tuple(distinct.to_pylist())), words.by_row(
            np.arange(len(distinct))
        )
    ranks = pc.rank(distinct, tiebreaker="dense").to_numpy().astype(int) - 1
    _, first_of_each_rank = np.unique(ranks, return_index=True)
    levels = tuple(distinct.take(first_of_each_rank).to_pylist())
    are_too_many = len(levels) > min(MAX_LEVELS, max(_FEW_LEVELS, words.known_rows // 2))
    none_recurs = len(levels) > 2 and len(levels) == words.known_rows
    return Column(words.name, "string" if are_too_many or none_recurs else "nominal", levels), words.by_row(
        ranks
    )


def _count_nan(values: np.ndarray) -> int:
    return int(np.isnan(values).sum())
