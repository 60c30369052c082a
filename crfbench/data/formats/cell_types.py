"""From cells to typed columns. A column that cannot be read is no error until something needs it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crfbench.data.formats import dates, numbers
from crfbench.data.formats.sheet import Sheet, as_text, is_ascii, is_text, matching
from crfbench.data.relation import MISSING, Column, Fault, Kind, Relation, are_truths, as_number, tidy
from crfbench.errors import UserError
from crfbench.limits import MAX_CLASSES, MAX_LEVELS, MAX_ROWS, require_memory, require_within

_FEW_LEVELS = 20
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?")
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
_CODE, _CODE_LIKE_NA = r"^[A-Z]{2,5}$", r"^([A-Z]{2}|APAC|EMEA)$"

_Typed = tuple[Column, np.ndarray]


def typed(sheet: Sheet, missing: Sequence[str] = ()) -> Relation:
    """`missing` adds to the words that stand for no value."""
    rows, width = sheet.cells.shape
    require_within(MAX_ROWS, rows, "rows", sheet.source, "Use a sample of them.")
    require_memory(16 * rows * width, f"Reading {sheet.source}")
    _refuse_totals(sheet)
    values, columns = np.empty((rows, width), order="F"), []
    gaps = pa.array([*MISSING, *missing], pa.large_string())
    stand_ins = numbers.readings(gaps[len(MISSING) :])[sheet.decimal or "."]
    for place, (name, cells) in enumerate(zip(sheet.cells.column_names, sheet.cells.columns, strict=True)):
        column, values[:, place] = _typed(sheet, name, cells, gaps)
        if missing and column.kind == "numeric":
            values[np.isin(values[:, place], stand_ins), place] = np.nan
        columns.append(column)
    for place in np.flatnonzero(np.isinf(values).any(axis=0)).tolist():
        fault = Fault(int(np.isinf(values[:, place]).argmax()), "which is not finite")
        columns[place] = replace(columns[place], fault=fault)
    _refuse_a_second_header(sheet, columns, values)
    return Relation(
        sheet.source,
        tuple(columns),
        values,
        index=sheet.index,
        notes=sheet.notes,
        locate=sheet.locate,
        written=lambda name: np.asarray(sheet.text(name), dtype=object),
    )


def _refuse_totals(sheet: Sheet) -> None:
    if len(sheet.cells) > 2 and sheet.cells.num_columns and is_text(first := sheet.cells.column(0)):
        last = first[-1].as_py() or ""
        if _TOTAL.fullmatch(last.strip()) and pc.sum(pc.equal(first, last)).as_py() == 1:
            raise UserError(f"{sheet.source}, {sheet.locate(len(first) - 1)}: Remove this row of totals.")


def _refuse_a_second_header(sheet: Sheet, columns: Sequence[Column], values: np.ndarray) -> None:
    """A first row of nothing but words that never recur, in columns whose other values do."""
    recurring = 0
    for column, cells in zip(columns, values.T, strict=True):
        if len(cells) and not np.isnan(cells[0]):
            if not column.levels or (cells[1:] == cells[0]).any():
                return
            recurring += 2 * len(column.levels) <= len(cells)
    if recurring > 1:
        raise UserError(f"{sheet.source}, {sheet.locate(0)}: This row is like a second header. Remove it.")


def _typed(sheet: Sheet, name: str, cells: pa.ChunkedArray, missing: pa.Array) -> _Typed:
    if pa.types.is_float64(cells.type):
        return Column(name), cells.to_numpy()
    is_whole = pa.types.is_integer(cells.type) and not dates.looks_like_a_date(str(pc.min(cells)))
    if is_whole or pa.types.is_floating(cells.type) or pa.types.is_null(cells.type):
        return Column(name), cells.cast(pa.float64(), safe=False).to_numpy()
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
        seconds = (
            cells.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy() / _PER_SECOND[cells.type.unit]
        )
        return Column(name, "date" if pa.types.is_timestamp(cells.type) else "numeric"), seconds
    text = as_text(cells)
    if (plain := _in_plain_form(text, sheet, missing)) is not None:
        return _typed(sheet, name, plain, missing)
    words = _Words.of(name, text, missing)
    if not len(words.distinct):
        return Column(name), np.full(len(cells), np.nan)
    if found := _as_dates(words) or _as_numbers(words, sheet):
        return found
    if _are_codes(words.distinct):  # NA is then North America or Namibia, unless --missing names it too.
        words = _Words.of(name, text, missing[1:])
    return _as_levels(words)


def _are_codes(words: pa.Array) -> bool:
    are_short = matching(words, _CODE).all() and matching(words, _CODE_LIKE_NA).any()
    return bool(are_short) and not are_truths(words.to_pylist())


def _in_plain_form(text: pa.ChunkedArray, sheet: Sheet, missing: pa.Array) -> pa.ChunkedArray | None:
    """Numbers or ISO dates, if Arrow can read every one. This only saves the time of weighing each word."""
    first = text[0].as_py() if len(text) else ""
    is_number = as_number(first) is not None and not dates.looks_like_a_date(first)
    if is_number and numbers.usual_mark(sheet.decimal, sheet.regional) == "." and not _has_leading_zero(text):
        form = pa.float64()
    elif _ISO_DATE.fullmatch(first):
        form = pa.timestamp("s")
    else:
        return None
    if pc.any(gaps := pc.is_in(text, missing)).as_py():
        text = pc.if_else(gaps, None, text)
    try:
        plain = text.cast(form)
    except pa.ArrowInvalid:
        return None
    return None if form == pa.float64() and pc.any(pc.is_nan(plain)).as_py() else plain  # such as `Nan`


def _has_leading_zero(text: pa.Array | pa.ChunkedArray) -> bool:
    """Whether any is a code such as 007."""
    suspects = text.filter(pc.starts_with(text, "0"))
    return len(suspects) > 0 and pc.any(pc.ascii_is_decimal(pc.utf8_slice_codeunits(suspects, 1))).as_py()


@dataclass(frozen=True, eq=False)
class _Words:
    """A column of text as its `distinct` words, in order of appearance, and each row's place among them or -1."""

    name: str
    distinct: pa.Array
    codes: np.ndarray

    @classmethod
    def of(cls, name: str, text: pa.ChunkedArray, missing: pa.Array) -> "_Words":
        encoded = text.combine_chunks().dictionary_encode()
        kept = ~np.asarray(pc.is_in(encoded.dictionary, missing))
        places = np.where(kept, kept.cumsum() - 1, -1)
        return cls(name, encoded.dictionary.filter(kept), places[encoded.indices.to_numpy()])

    @property
    def known(self) -> int:
        return int((self.codes >= 0).sum())

    def meaning(
        self, kind: Kind, meanings: np.ndarray, levels: tuple[str, ...] = (), unit: str = ""
    ) -> _Typed:
        return Column(self.name, kind, levels, unit=unit), np.append(meanings, np.nan)[self.codes]

    def mostly(self, chosen: np.ndarray) -> bool:
        return chosen[self.codes[self.codes >= 0]].mean() > 0.5

    def faulty(self, wrong: np.ndarray, reason: str) -> _Typed:
        column, values = _as_levels(self)
        fault = Fault(int((self.codes == wrong.argmax()).argmax()), reason)
        return replace(column, kind="string", fault=fault), values


def _as_numbers(words: _Words, sheet: Sheet) -> _Typed | None:
    if not words.mostly(matching(words.distinct, r"\d|(?i:inf)")):
        return None
    point, comma = numbers.readings(words.distinct).values()
    units = np.full(len(point), "")
    if np.isnan(point).any() and np.isnan(comma).any():
        amounts, units = numbers.without_units(words.distinct)
        point, comma = numbers.readings(amounts).values()
    best = min(point, comma, key=lambda reading: np.isnan(reading).sum())
    is_read = ~np.isnan(best)
    are_whole = (np.floor(best) == best)[is_read].all()
    if not words.mostly(is_read) or (are_whole and _has_leading_zero(words.distinct)):
        return None
    unit = Counter(units[is_read].tolist()).most_common(1)[0][0]
    if (stray := ~is_read | (units != unit)).any():
        # A stray word is a slip, unless it is a level such as `5+`, or one of many codes such as `A/5 21`.
        are_few = are_whole and len(best) < min(_FEW_LEVELS, words.known)
        if are_few or (~is_read).sum() > _FEW_LEVELS or len(set(units)) > _FEW_LEVELS:
            return None
        usual = f"a number in the unit '{unit}'" if unit else "a plain number with no unit"
        return words.faulty(stray, f"which is not {usual} like the rest of the column")
    if np.isnan(point + comma).any() or not (doubtful := point != comma).any():
        return words.meaning("numeric", best, unit=unit)
    if sheet.decimal or not (sheet.regional or (np.abs(point) > np.abs(comma)).any()):
        return words.meaning("numeric", comma if sheet.decimal == "," else point, unit=unit)
    return words.faulty(doubtful, "whose mark may be for decimals or for thousands (write 1234 or 1.2340)")


def _as_dates(words: _Words) -> _Typed | None:
    if not words.mostly(dates.look_like_dates(words.distinct)):
        return None
    best, *others = sorted(dates.readings(words.distinct), key=lambda reading: np.isnan(reading).sum())
    if np.isnan(best).any():
        are_numbers = matching(words.distinct, r"^\d+$").all()  # of which some happen to be like 20240131
        return (
            None
            if are_numbers
            else words.faulty(np.isnan(best), "which is not a date like the rest of the column")
        )
    for other in others:
        if not np.isnan(other).any() and (other != best).any():
            return words.faulty(other != best, "which may have the day or the month first (write 2024-01-31)")
    return words.meaning("date", best)


def _as_levels(words: _Words) -> _Typed:
    """Text is nominal if its values recur, and else free."""
    spellings = words.distinct
    if not is_ascii(spellings):
        spellings = pa.array(map(tidy, spellings.to_pylist()))
    elif len(spellings) > MAX_CLASSES:  # Too many for levels or classes, so their order means nothing.
        return words.meaning("string", np.arange(len(spellings)), tuple(spellings.to_pylist()))
    codes = pc.rank(spellings, tiebreaker="dense").to_numpy().astype(int) - 1
    levels = spellings.take(np.unique(codes, return_index=True)[1])
    is_free = (
        len(levels) > min(MAX_LEVELS, max(_FEW_LEVELS, words.known // 2)) or len(levels) == words.known > 2
    )
    return words.meaning("string" if is_free else "nominal", codes, tuple(levels.to_pylist()))
