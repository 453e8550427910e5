"""In a large launch, each thread handles several indices and checks their bounds all at once."""

import numpy as np
import pytest

from senders import bulk, then
from senders.algorithms import for_each_in_extents, transform
from tests.support import assert_same, counting, on_host, one, resident, run

LARGE = (1 << 20) + 77  # The last thread's batch is not full.


def shifted(i, x, out, shift):
    out[i] = x[i + shift] - x[i]


@pytest.mark.parametrize("shift", [0, 3, -3])
def test_indices_that_are_proven_and_those_that_count_from_the_end(compiled, shift):
    x = np.random.default_rng(0).integers(0, 1000, LARGE + 3)
    out = resident(compiled, np.full(LARGE + 5, -1))
    run(compiled, bulk(LARGE, shifted), resident(compiled, x), out, shift)
    assert_same(out, [*(x[np.arange(LARGE) + shift] - x[:LARGE]), *[-1] * 5])


@pytest.mark.parametrize("short", ["x", "out"])
def test_one_index_out_of_range_is_named_and_nothing_is_written_past_the_end(compiled, short):
    memory = resident(compiled, np.full(LARGE + 8, -1))
    x = resident(compiled, np.zeros(LARGE + 2 - (short == "x"), int))
    with pytest.raises(IndexError, match=f"index {LARGE + 1 if short == 'x' else LARGE - 1} is"):
        run(compiled, bulk(LARGE, shifted), x, memory[: LARGE - (short == "out")], 2)
    assert_same(memory[LARGE - 1 :], [-1] * 9)


def test_each_index_is_updated_in_place_once(compiled):
    def update(i, x, y):
        before = x[i]
        x[i] = before + 1
        if before % 3:
            y[i] = before

    x, y = resident(compiled, np.arange(LARGE)), resident(compiled, np.full(LARGE, -1))
    run(compiled, bulk(LARGE, update), x, y)
    assert_same(x, np.arange(LARGE) + 1)
    assert_same(y, np.where(np.arange(LARGE) % 3, np.arange(LARGE), -1))


def test_a_load_sees_the_store_before_it(compiled):
    def through(i, x, same, out):
        x[i] = x[i] + 1
        out[i] = same[i]

    x, out = resident(compiled, np.arange(LARGE)), resident(compiled, np.zeros(LARGE, int))
    run(compiled, bulk(LARGE, through), x, x, out)
    assert_same(out, np.arange(LARGE) + 1)


@pytest.mark.parametrize("at", [0, 256 * 3 + 5, LARGE - 1])
def test_an_error_names_its_own_index(compiled, at):
    x = np.ones(LARGE, int)
    x[at] = 0
    with pytest.raises(ZeroDivisionError) as caught:
        one(compiled, transform(lambda it: 1 // int(it)), resident(compiled, x))
    assert any(f"index {at}" in it for it in caught.value.__notes__)


def test_a_stencil_on_slices_leaves_its_border(compiled):
    def smooth(u, out):
        out[1:-1, 1:-1] = u[:-2, 1:-1] + u[2:, 1:-1] - u[1:-1, 2:]

    u = np.random.default_rng(0).integers(0, 99, (2051, 2190), np.int32)
    out, expected = resident(compiled, np.full_like(u, -1)), np.full_like(u, -1)
    smooth(u, expected)
    run(compiled, then(smooth), resident(compiled, u), out)
    assert_same(out, expected)


def correlate(index, y, x, image, weights, out):
    total = 0
    for k in range(len(weights)):
        total += image[y, x + k] * weights[k]
    out[y, x] = total


def test_a_short_loop_follows_its_count_and_long_ones_share_a_kernel(compiled):
    image = np.random.default_rng(0).integers(0, 9, (1024, 1100))
    there, out = resident(compiled, image), resident(compiled, np.zeros((1024, 1024), int))

    def check(count):
        weights = np.arange(count)
        adaptor = for_each_in_extents(out.shape, correlate)
        run(compiled, adaptor, there, resident(compiled, weights), out)
        windows = np.lib.stride_tricks.sliding_window_view(image, count, axis=1)
        assert_same(out, windows[:, :1024] @ weights)

    for count in (3, 5, 3, 17):
        check(count)
    with counting() as grown:
        check(40)
    assert grown.compiles == 0


def test_the_operands_of_a_while_are_tested_in_turn(compiled):
    def leading(i, rows, out):
        k = 0
        while k < rows.shape[1] and rows[i, k] > 0 and 6 // rows[i, k] > 1:
            k += 1
        else:
            out[i] = k

    rows = np.random.default_rng(0).integers(0, 5, (300, 4))
    out, expected = resident(compiled, np.zeros(300, int)), np.zeros(300, int)
    for i in range(300):
        leading(i, rows, expected)
    run(compiled, bulk(300, leading), resident(compiled, rows), out)
    assert_same(on_host(out), expected)
