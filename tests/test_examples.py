import importlib.util
import io

import numpy as np
import pandas as pd
import pytest

from examples import (
    advantages,
    conjugate_gradient,
    drawdown,
    graph_softmax,
    maxwell,
    monte_carlo,
    n_body,
    transmittance,
)

from .support import ROOT, counting, is_gpu, on_host, one, python, ranges_of, resident, run


@pytest.fixture
def stocks():
    return pytest.importorskip("vega_datasets").local_data.stocks.filepath


def by_pandas(path, span):
    table = pd.read_csv(path, parse_dates=["date"], date_format="%b %d %Y")
    table = table.sort_values(["symbol", "date"], ignore_index=True)
    prices = table.groupby("symbol")["price"]
    mean = prices.transform(lambda it: it.ewm(span=span).mean())
    return table.assign(
        peak=prices.cummax(), drawdown=table["price"] / prices.cummax() - 1, mean=mean
    )


def test_drawdown_matches_pandas_on_real_prices(place, stocks):
    table = drawdown.read_prices(ROOT / stocks).sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(
        drawdown.analysed(table, 5, place), by_pandas(stocks, 5), check_dtype=False, rtol=1e-12
    )


def test_drawdown_as_a_command(stocks):
    printed = pd.read_csv(
        io.StringIO(python("examples/drawdown.py", stocks).stdout), parse_dates=["date"]
    )
    pd.testing.assert_frame_equal(printed, by_pandas(stocks, 12), check_dtype=False)


def test_drawdown_runs_on_its_sample(pool, monkeypatch, capsys):
    monkeypatch.setattr(drawdown, "default_scheduler", lambda: pool)  # Compiling takes seconds.
    monkeypatch.setattr("sys.argv", ["drawdown.py", str(ROOT / "examples/prices.csv")])
    drawdown.main()
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    worst = printed.groupby("symbol")["drawdown"].min().to_dict()
    assert worst == pytest.approx({"DIP": -0.25, "FALL": -0.5, "RISE": 0})


def test_drawdown_reads_a_spreadsheets_export(tmp_path):
    path = tmp_path / "prices.csv"
    path.write_text("\ufeffPrices\r\n\r\nPrice; Symbol ;Date;\r\n1,5;NA;02.01.2024;\r\n;;;\r\n")
    table = drawdown.read_prices(path, decimal=",", date_format="%d.%m.%Y")
    assert table.values.tolist() == [["NA", pd.Timestamp(2024, 1, 2), 1.5]]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("A,01/02/2024,1", "line 2: the date '01/02/2024' can be read in several ways"),
        ('A,"Mon, 05/02/2024",1', "line 2: the date 'Mon, 05/02/2024' can be read in several"),
        ("A,13/02/2024,1\nA,02/14/2024,1", "line 2: the date '13/02/2024' can be read in several"),
        ("A,2024-05-02,1\nA,2024-13-02,1", "line 3: the date '2024-13-02'"),
        ("A,20112012,1", "line 2: the date '20112012'"),
        ("A,05 02 24,1", "line 2: the date '05 02 24' can be read in several"),
        ("A,Nov-24,1", "line 2: the date 'Nov-24' .*--date-format"),
        ("A,10:30,1", "line 2: the date '10:30' has no certain year"),
        ("A,today,1", "line 2: the date 'today'"),
        ("A,2024-01-02,1\nA\u200b,2024-01-03,1", "line 3: the symbol .* is spelled differently"),
        ("A,soon,1", "line 2: the date 'soon'"),
        ("A,2024-01-02,", "line 2: the price ''"),
        ("A,2024-01-02,1,234.5", "line 2 has more fields"),
        ("A,2024-01-02,1\na,2024-01-03,1", "line 3: the symbol 'a' is spelled differently"),
        (",2024-01-02,1", "line 2: the symbol"),
    ],
)
def test_drawdown_names_the_line_that_it_cannot_read(tmp_path, row, words):
    (path := tmp_path / "prices.csv").write_text(f"symbol,date,price\n{row}\n", "utf-8")
    with pytest.raises(ValueError, match=words):
        drawdown.read_prices(path)


@pytest.mark.parametrize(
    "forms",
    [
        ["%a, %d/%m/%Y"],
        ["%m/%d/%Y"],
        ["%d.%m.%Y %H:%M"],
        ["%Y%m%d"],
        ["%d-%b-%y"],
        ["%a %Y/%m/%d"],
        ["%Y-%m-%dT%H:%M:%SZ", "%B %d, %Y"],
    ],
    ids=str,
)
def test_drawdown_reads_dates_that_have_one_meaning(tmp_path, forms):
    dates = [pd.Timestamp(2024, 2, 5), pd.Timestamp(2024, 2, 13)]
    rows = [f'A,"{date:{form}}",1' for date, form in zip(dates, forms * 2, strict=False)]
    (path := tmp_path / "prices.csv").write_text("\n".join(["symbol,date,price", *rows]))
    assert drawdown.read_prices(path)["date"].tolist() == dates


def test_drawdown_takes_an_accent_however_it_is_composed(place, tmp_path):
    rows = "symbol,date,price\nNestl\u00e9,2024-01-02,4\nNestle\u0301,2024-01-03,3\n"
    (path := tmp_path / "prices.csv").write_text(rows, "utf-8")
    table = drawdown.analysed(drawdown.read_prices(path), 5, place)
    assert (set(table["symbol"]), table["drawdown"].tolist()) == ({"Nestl\u00e9"}, [0, -0.25])


def test_drawdown_of_no_prices_is_empty(place, tmp_path):
    (path := tmp_path / "prices.csv").write_text("symbol,date,price\n")
    assert drawdown.analysed(drawdown.read_prices(path), 5, place).shape == (0, 6)


def test_maxwell_gives_the_published_values(compiled):
    grid = maxwell.Grid(512)
    with counting() as used:
        run(compiled, grid.advance(1000))
    assert used.host_waits == is_gpu(compiled)
    measured = (
        grid.dz.sum(dtype=float),
        np.abs(grid.ez).max(),
        np.linalg.norm(grid.ez.astype(float)),
    )
    assert measured == pytest.approx((56.679, 0.0155614, 1.577428), rel=2e-5)


def test_maxwell_is_the_same_in_plain_python(pool, native):
    plain, compiled = maxwell.Grid(8), maxwell.Grid(8)
    run(pool, plain.advance(9))
    run(native, compiled.advance(9))
    assert plain.ez.any()
    np.testing.assert_allclose(compiled.ez, plain.ez, rtol=1e-4, atol=1e-9)


def test_advantages_match_their_definition(place):
    episodes = [0, 1, 40, 40, 100]
    rewards, values, next_values = np.random.default_rng(0).random((3, 100), np.float32)
    surprises = rewards + 0.99 * next_values - values
    expected = [
        sum((0.99 * 0.95) ** (later - t) * surprises[later] for later in range(t, end))
        for begin, end in ranges_of(episodes)
        for t in range(begin, end)
    ]
    got = one(place, advantages.advantages(episodes, 0.99, 0.95), rewards, values, next_values)
    np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)


def test_advantages_of_a_rollout_stop_at_each_environments_own_ends(place):
    rewards, values, next_values, chance = np.random.default_rng(0).random((4, 24, 9), np.float32)
    expected, done = rewards + 0.99 * next_values - values, chance < 0.2
    for t in reversed(range(23)):
        expected[t] += 0.99 * 0.95 * expected[t + 1] * ~done[t]
    got = one(place, advantages.of_rollout(done, 0.99, 0.95), rewards, values, next_values)
    np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)


def test_graph_attention_matches_a_dense_one(place):
    random = np.random.default_rng(0)
    targets, scores, messages = np.sort(random.integers(0, 12, 20)), *random.random((2, 20, 3, 4))
    dense = (targets == np.arange(12)[:, None])[..., None] * np.exp(scores[..., 0])
    dense /= np.maximum(dense.sum(1, keepdims=True), 1e-9)
    weights = one(place, graph_softmax.softmax(targets, 12), scores[..., 0])
    got = one(place, graph_softmax.weighted_sum(targets, 12), weights[..., None], messages)
    np.testing.assert_allclose(got, np.einsum("neh,ehf->nhf", dense, messages))


def test_transmittance_follows_beers_law(place):
    rays = [0, 30, 30, 31, 90]
    density, step, colour = np.random.default_rng(1).random((3, 90))
    depth = density * step
    light = np.concatenate([np.exp(depth[a:b] - np.cumsum(depth[a:b])) for a, b in ranges_of(rays)])
    np.testing.assert_allclose(one(place, transmittance.transmittance(rays), density, step), light)
    weights = one(place, transmittance.weights(rays), density, step)
    np.testing.assert_allclose(weights, light * -np.expm1(-depth))
    given_off = light * -np.expm1(-depth) * colour
    seen = [given_off[a:b].sum() + 0.5 * np.exp(-depth[a:b].sum()) for a, b in ranges_of(rays)]
    np.testing.assert_allclose(
        one(place, transmittance.colours(rays, 0.5), density, step, colour), seen
    )


def test_conjugate_gradients_converge_with_one_host_wait(place):
    matrix, b = conjugate_gradient.laplacian(9), np.random.default_rng(2).random(81)
    dense = np.zeros((81, 81))
    dense[np.repeat(range(81), np.diff(matrix.offsets)), matrix.columns] = matrix.entries
    with counting() as used:
        x, iterations = conjugate_gradient.solve(matrix, resident(place, b), place)
    np.testing.assert_allclose(on_host(x), np.linalg.solve(dense, b), rtol=1e-8)
    assert (20 < iterations < 81, used.host_waits) == (True, is_gpu(place))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_torch_recurrence_passes_gradcheck(torch, device):
    from examples.torch_recurrence import recurrence

    torch.manual_seed(0)
    offsets = torch.tensor([0, 1, 6, 6, 13], device=device)
    a, b = (
        torch.randn(13, dtype=torch.float64, device=device, requires_grad=True) for _ in range(2)
    )
    expected = []
    for begin, end in ranges_of(offsets.tolist()):
        for t in range(begin, end):
            expected.append(b[t] + (a[t] * expected[-1] if t > begin else 0))
    torch.testing.assert_close(recurrence(a, b, offsets), torch.stack(expected))
    assert torch.autograd.gradcheck(recurrence, (a, b, offsets))


@pytest.mark.parametrize(
    ("name", "needs", "printed"),
    [
        ("advantages", "numpy", "fused"),
        ("graph_softmax", "numpy", "nodes:"),
        ("transmittance", "numpy", "colours:"),
        ("conjugate_gradient", "numpy", "the solution's peak is 1225.7"),
        ("distributed_scan", "numpy", "[ 1  3  6 10] [15 21 28] [36 45 55]"),
        ("n_body", "numpy", "energy after:"),
        ("monte_carlo", "numpy", "exact:     7.13"),
        ("torch_recurrence", "torch", "True\ncompiled whole: True"),
        ("jax_returns", "jax", "discount: 0.800"),
    ],
)
def test_each_example_runs(name, needs, printed):
    if not importlib.util.find_spec(needs):
        pytest.skip(f"{needs} is not installed")
    assert printed in python(f"examples/{name}.py").stdout


def test_maxwell_draws_its_field(tmp_path):
    pytest.importorskip("matplotlib")
    python("examples/maxwell.py", "--size=64", "--steps=99", f"--picture={tmp_path / 'ez.png'}")
    assert (tmp_path / "ez.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_checks_itself():
    assert "Result: matches NumPy" in python("-m", "senders").stdout


def test_bodies_move_as_all_pairs_in_numpy_say(place):
    p, v = np.random.default_rng(3).normal(size=(2, 20, 3))
    m = np.linspace(1, 2, 20)
    moved, _, _ = run(place, n_body.advance(3, 0.01), p.copy(), v.copy(), m)
    for _ in range(3):
        d = p - p[:, None]
        weights = m / ((d**2).sum(axis=2) + n_body.SOFTENING) ** 1.5
        v = v + 0.01 * (d * weights[..., None]).sum(axis=1)
        p = p + 0.01 * v
    np.testing.assert_allclose(moved, p, rtol=1e-12)


def test_random_paths_give_the_known_price(compiled, pool):
    def simulated(scheduler, paths):
        return one(scheduler, monte_carlo.price(monte_carlo.Call(), paths, 4, 1), np.arange(paths))

    exact = monte_carlo.black_scholes(monte_carlo.Call())
    assert simulated(compiled, 400_000) == pytest.approx(exact, abs=0.07)  # 3.5 standard errors
    assert simulated(compiled, 200) == pytest.approx(simulated(pool, 200), rel=1e-12)
