"""A scan refuses segments that would write the same row, and no others."""

import numpy as np
import pytest

from senders import par, seq
from senders.algorithms import segmented_scan

from ..support import assert_same, one, ranges_of, resident, run, serial_scan


def test_overlapping_segments_need_places_of_their_own(place):
    with pytest.raises(ValueError, match=r"segment 0, in rows 0:4, overlap.*out_offsets= and out="):
        run(place, segmented_scan(begins=[0, 2], ends=[4, 6]), np.arange(6))


@pytest.mark.parametrize(
    ("segments", "options"),
    [
        ({"begins": [3, 0], "ends": [6, 4]}, {}),
        ({"begins": [0, 2], "ends": [6, 3]}, {}),
        ({"begins": [1, 5, 1], "ends": [2, 5, 2]}, {}),
        ({"begins": [0, 2], "ends": [4, 6]}, {"reverse": True, "policy": seq}),
        ({"begins": [0, 4], "ends": [2, 6], "out_offsets": [3, 2]}, {}),
        ({"offsets": [0, 3, 6], "out_offsets": [0, 2]}, {}),
        ({"out_offsets": [0, 4, 0]}, {"length": 2}),
    ],
    ids=str,
)
def test_every_way_to_overlap_is_refused_before_a_row_is_written(place, segments, options):
    out = resident(place, np.full(6, -1))
    segments = {name: resident(place, it) for name, it in segments.items()}
    with pytest.raises(ValueError, match="overlap another segment's"):
        run(place, segmented_scan(**segments, **options, out=out), np.arange(6))
    assert_same(out, [-1] * 6)


@pytest.mark.parametrize("policy", [par, seq])
def test_empty_segments_overlap_nothing(place, policy):
    scanned = segmented_scan(begins=[3, 1, 0, 3, 5], ends=[6, 1, 3, 3, 2], policy=policy)
    assert_same(one(place, scanned, np.ones(6, int)), [1, 2, 3, 1, 2, 3])


@pytest.mark.parametrize("rows", [2, 63, 64, 65, 4095, 4096, 4097, 64**3, 64**3 + 70])
def test_the_verdict_is_that_of_counting_each_rows_writers(place, rows):
    random, x = np.random.default_rng(rows), np.ones(rows, int)
    edges = np.array([0, 1, 63, 64, 65, 4095, 4096, 4097, rows - 1, rows]).clip(0, rows)
    for _ in range(40):
        cuts = np.sort(np.r_[random.choice(edges, 3), random.integers(0, rows + 1, 3)])
        ranges = ranges_of(cuts)
        ranges = [ranges[k] for k in random.permutation(5)[:3]]
        stray = random.choice([*cuts, *(cuts - 1), random.integers(rows)]).clip(0, rows - 1)
        begins, ends = np.array([*ranges, (stray, stray + 1)]).T
        writers, expected = np.zeros(rows, int), x.copy()
        for begin, end in zip(begins, ends, strict=True):
            writers[begin:end] += 1
            expected[begin:end] = np.cumsum(x[begin:end])
        scanned = segmented_scan(begins=begins, ends=ends)
        if writers.max() > 1:
            with pytest.raises(ValueError, match="overlap"):
                run(place, scanned, x)
        else:
            assert_same(one(place, scanned, x), expected)


def test_one_overlap_among_many_shuffled_segments(compiled):
    x = np.arange(300_000)
    begins = np.random.default_rng(0).permutation(100_000) * 3
    ends = begins + 3
    expected = serial_scan(int.__add__, x.tolist(), zip(begins, ends, strict=True))
    assert_same(one(compiled, segmented_scan(begins=begins, ends=ends), x), expected)
    ends[begins == 150_000] += 1
    with pytest.raises(ValueError, match="in rows 150000:150004"):
        run(compiled, segmented_scan(begins=begins, ends=ends), x)


def test_an_overlap_across_many_empty_segments(place):
    begins, ends = np.zeros((2, 50_000), int)
    begins[-1], ends[0], ends[-1] = 2, 3, 4
    with pytest.raises(ValueError, match="segment 0, in rows 0:3"):
        run(place, segmented_scan(begins=begins, ends=ends), np.ones(4, int))
