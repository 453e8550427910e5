"""Checks of the arrays that describe segments. These functions are compiled into kernels."""

from typing import Any

from senders.algorithms._internal import (
    decreasing,
    misplaced,
    negative_id,
    no_such_segment,
    out_of_range,
)


def check_offset(adaptor: str, k: int, rows: int, offsets: Any) -> int:
    """Returns the length of segment k. There is one more offset than there are segments."""
    after = min(k + 1, len(offsets) - 1)
    for at in (k, after):
        if not 0 <= offsets[at] <= rows:
            raise out_of_range(adaptor, "offsets", at, offsets[at], rows)
    if offsets[after] < offsets[k]:
        raise decreasing(adaptor, "offsets", after, offsets[after], offsets[k])
    return int(offsets[after]) - int(offsets[k])


def check_range(adaptor: str, k: int, rows: int, begins: Any, ends: Any) -> int:
    if k == len(begins) or ends[k] <= begins[k]:
        return 0
    if not 0 <= begins[k] <= rows:
        raise out_of_range(adaptor, "begins", k, begins[k], rows)
    if ends[k] > rows:
        raise out_of_range(adaptor, "ends", k, ends[k], rows)
    return length_of(begins[k], ends[k])


def check_place(adaptor: str, k: int, length: int, out_offsets: Any, room: int) -> None:
    if length and not 0 <= out_offsets[k] <= room - length:
        raise misplaced(adaptor, k, out_offsets[k], length, room)


def check_count(adaptor: str, k: int, ids: Any, count: int) -> None:
    if k < len(ids) and ids[k] >= count:
        raise no_such_segment(adaptor, k, ids[k], count)


def check_id(adaptor: str, k: int, ids: Any) -> None:
    if k < len(ids):
        if ids[k] < 0:
            raise negative_id(adaptor, k, ids[k])
        if k and ids[k] < ids[k - 1]:
            raise decreasing(adaptor, "ids", k, ids[k], ids[k - 1])


def length_of(begin: Any, end: Any) -> int:
    return int(end) - int(begin) if end > begin else 0
