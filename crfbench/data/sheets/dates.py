"""Dates as people write them."""

import warnings

import numpy as np
import pyarrow as pa

from crfbench.data.sheets.sheet import matching

_DAYS = (
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}",
    r"\d{4}-(0[1-9]|1[0-2])",
    r"\d{1,2}[-/.]\d{1,2}[-/.]\d{4}",
    r"\d{1,2}/\d{1,2}/\d{2}",
    r"\d{1,2}[ -](jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*[ -]\d{4}",
    r"(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]* \d{1,2},? \d{4}",
)
_DATE = rf"(?i)^({'|'.join(_DAYS)})(,?[ T]\d{{1,2}}:\d.*)?$"


def look_like_dates(words: pa.Array) -> np.ndarray:
    return matching(words, _DATE)


def readings(words: pa.Array, example: str) -> list[np.ndarray]:
    """Seconds since 1970 under each format that `example` may have, with NaN for a word that breaks it.

    A time without a zone is in UTC.
    """
    import pandas as pd

    moments = (
        pd.to_datetime(words.to_pandas(), format=form, utc=True, errors="coerce")
        for form in _formats(example)
    )
    return [
        (moment - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds().to_numpy() for moment in moments
    ]


def _formats(example: str) -> list[str]:
    from pandas.tseries.api import guess_datetime_format

    if example[:4].isdigit():
        return ["ISO8601"]
    day, _, clock = example.partition(" ")
    if short_year := day.count("/") == 2 and day[-3] == "/":  # which pandas does not guess
        example = f"{day[:-2]}20{day[-2:]} {clock}".strip()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the date fits only the other order
        form = guess_datetime_format(example, dayfirst=True) or "ISO8601"
    form = form.replace("%Y", "%y") if short_year else form
    if "%m" not in form or form.startswith("%d."):  # Dots are written only with the day first.
        return [form]
    return [form, form.replace("%d", "\0").replace("%m", "%d").replace("\0", "%m")]
