"""Each symbol's running peak, drawdown and exponentially weighted mean, from a table of prices.

    python examples/drawdown.py examples/prices.csv

The table has the columns symbol, date and price, in any order of rows. The result is CSV.
The symbols and prices in examples/prices.csv are made up.
"""

import argparse
import csv
import io
import re
import sys
import unicodedata
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from senders import continues_on, fork_join, just, sync_wait
from senders.algorithms import segmented_scan, transform
from senders.schedulers import default_scheduler

COLUMNS = ["symbol", "date", "price"]
WEEKDAY = r"^[A-Za-z]+[,. ]+"  # a leading weekday, in a date whose month is a number
TIME = r"\d\d?:[\d:.]+"
# Matches a date in which the day cannot be mistaken for the month.
CLEAR_DATE = (
    "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"  # The month has a name,
    r"|^\D*\d{4}(?:\D{1,2}(?:0?[1-9]|1[0-2])(?!\d)|(?:0[1-9]|1[0-2])\d\d)"  # or follows the year,
    r"|^Q?\d\d?\D+\d{4}$"  # or there is no day.
)


def peak_and_last(left: Any, right: Any) -> Any:
    return max(left[0], right[0]), right[1]


def decay(left: Any, right: Any) -> Any:
    """Combine two rows of (decay factor, weighted sum, sum of the weights)."""
    return left[0] * right[0], left[1] * right[0] + right[1], left[2] * right[0] + right[2]


def statistics(offsets: Any, span: float) -> Any:
    """An adaptor from prices to peaks, drawdowns and means, restarted at each offset."""
    kept = 1 - 2 / (span + 1)
    return fork_join(
        transform(lambda price: (price, price))
        | segmented_scan(peak_and_last, offsets=offsets)
        | transform(lambda peak, price: (peak, price / peak - 1)),
        transform(lambda price: (kept, price, 1.0))
        | segmented_scan(decay, offsets=offsets)
        | transform(lambda _, total, weight: total / weight),
    )


def analysed(table: pd.DataFrame, span: float, scheduler: Any) -> pd.DataFrame:
    if table.empty:
        return table.assign(peak=[], drawdown=[], mean=[])
    table = table.sort_values(["symbol", "date"], kind="stable", ignore_index=True)
    offsets = np.cumsum([0, *table.groupby("symbol").size()])
    prices = just(table["price"]) | continues_on(scheduler)
    peak, drawdown, mean = sync_wait(prices | statistics(offsets, span))
    return table.assign(peak=peak, drawdown=drawdown, mean=mean)


def read_rows(text: str) -> pd.DataFrame:
    """Read the three columns as text, indexed by line number.

    The header is the first row that names all three. Anything above it is skipped.
    """
    for delimiter in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        for position, (_, header) in enumerate(rows):
            names = [cell.lower() for cell in header]
            if not set(COLUMNS) <= set(names):
                continue
            if twice := [name for name in COLUMNS if names.count(name) > 1]:
                raise ValueError(f"there are two columns named {twice[0]}")
            body = {line: row for line, row in rows[position + 1 :] if any(row) and row != header}
            for line, row in body.items():
                if any(row[len(names) :]):
                    raise ValueError(
                        f"line {line} has more fields than the header; "
                        f"quote any that holds {delimiter!r}"
                    )
            cells = {
                name: [(row + [""] * len(names))[names.index(name)] for row in body.values()]
                for name in COLUMNS
            }
            return pd.DataFrame(cells, index=list(body), dtype=str)
    raise ValueError("no row names the columns symbol, date and price")


def require(is_good: pd.Series, texts: pd.Series, problem: str) -> None:
    if not is_good.all():
        line = is_good.idxmin()
        raise ValueError(f"line {line}: the {texts.name} {texts[line]!r} {problem}")


def parsed(texts: pd.Series, form: str) -> pd.Series:
    return pd.to_datetime(texts, format=form, errors="coerce", utc=True).dt.tz_localize(None)


def read_dates(texts: pd.Series, date_format: str | None) -> pd.Series:
    """Parse the dates.

    Without `date_format`, an ambiguous date such as 05/02/2024 is accepted only if exactly one
    order of day and month fits every date in the file.
    """

    dates = parsed(texts, date_format or "mixed")
    require(dates.notna(), texts, "is not understood; pass --date-format, such as %Y-%m-%d")
    if date_format:
        return dates
    days = texts.str.replace(TIME, "", regex=True)
    has_year = (dates.dt.year > 1) & days.str.contains(r"\d")
    require(has_year, texts, "has no certain year; pass --date-format, such as %b-%y for Nov-24")
    is_clear = days.str.contains(CLEAR_DATE, case=False)
    if is_clear.all():
        return dates
    bare = texts.str.replace(WEEKDAY, "", regex=True)
    guess = guess_datetime_format(bare[is_clear.idxmin()]) or ""
    orders = (re.sub("%[dm](.+)%[dm](?=.*%Y)", it, guess) for it in (r"%d\1%m", r"%m\1%d"))
    readings = [it for form in orders if form and (it := parsed(bare, form)).notna().all()]
    if len(readings) != 1:
        require(
            is_clear, texts, "can be read in several ways; pass --date-format, such as %d/%m/%Y"
        )
    return readings[0]


def read_prices(
    path: Path, *, encoding: str = "utf-8-sig", decimal: str = ".", date_format: str | None = None
) -> pd.DataFrame:
    rows = read_rows(unicodedata.normalize("NFC", path.read_text(encoding)))
    require(rows["symbol"] != "", rows["symbol"], "is empty")
    spelled = rows["symbol"].str.normalize("NFKC").str.casefold().str.strip(".")
    spelled = spelled.map(lambda it: "".join(filter(str.isprintable, it)))
    usual = rows["symbol"].groupby(spelled).transform("first")
    require(rows["symbol"] == usual, rows["symbol"], "is spelled differently on an earlier line")

    plain = rows["price"].str.fullmatch(rf"\+?\d*{re.escape(decimal)}?\d*([eE][-+]?\d+)?")
    price = pd.to_numeric(rows["price"].where(plain).str.replace(decimal, "."), errors="coerce")
    require(
        (price > 0) & np.isfinite(price),
        rows["price"],
        f"is not a positive number such as 1234{decimal}5 (see --decimal)",
    )
    # pandas warns when it guesses a date's format, but `read_dates` checks those guesses.
    with warnings.catch_warnings(action="ignore"):
        date = read_dates(rows["date"], date_format)
    return rows.assign(date=date, price=price.astype(float))


def main() -> None:
    parser = argparse.ArgumentParser(description="Running peaks, drawdowns and weighted means.")
    parser.add_argument("file", type=Path, help="CSV with the columns symbol, date and price")
    parser.add_argument("--span", type=float, default=12, help="of the mean, in rows (default 12)")
    parser.add_argument("--decimal", choices=".,", default=".")
    parser.add_argument("--date-format", help="as for strptime")
    parser.add_argument("--encoding", default="utf-8-sig")
    options = vars(parser.parse_args())
    path, span = options.pop("file"), options.pop("span")
    if not span >= 1:
        parser.error("--span must be at least 1")
    try:
        table = read_prices(path, **options)
    except UnicodeError as error:
        sys.exit(
            f"{path}: {error}; name its encoding, as in --encoding utf-16 or --encoding cp1252"
        )
    except (OSError, LookupError, ValueError, csv.Error) as error:
        sys.exit(f"{path}: {error}")
    analysed(table, span, default_scheduler()).to_csv(
        sys.stdout.buffer, index=False, lineterminator="\n"
    )


if __name__ == "__main__":
    main()
