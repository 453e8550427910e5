"""Random functions of three floats, with branches, loops and local arrays."""

import random


def random_function(seed):
    """Generate a function with small, smooth values, so that finite differences are accurate."""
    rng = random.Random(seed)

    def number(depth=2):
        if not depth or rng.random() < 0.2:
            constant = f"{rng.uniform(-1, 1):.3f}"
            return rng.choice([*"xyzuv", *"xyzuv", constant, "a[0]", "b[n % 3]", "np.sum(a)"])
        form = rng.choice(
            [
                *("({} + {})", "({} - {})", "({} * {})", "({} / (2 + np.cos({})))", "np.sin({})"),
                *("max({}, {})", "np.minimum({}, {})", "({} if {} > 0.1 else {})", "abs({})"),
                *("np.logaddexp({}, {})", "np.where({} < 0.2, {}, {})", "math.atan({})"),
            ]
        )
        return form.format(*(number(depth - 1) for _ in range(3)))

    def block(depth, in_loop):
        lines = []
        for _ in range(rng.randint(1, 3)):
            kind, name = rng.randrange(12 if depth else 7), rng.choice("xyzuv")
            if kind < 3:
                lines.append(f"{name} = {rng.choice([f'np.tanh({number()})', number(0)])}")
            elif kind == 3:
                lines.append("{0}, {1} = {1}, {0}".format(*rng.sample("xyzuv", 2)))
            elif kind == 4:
                lines.append(f"{rng.choice(['a[1]', 'a[:2]', 'b[n % 3]'])} = np.sin({number(1)})")
            elif kind == 5:
                lines.append(rng.choice(["a, b = b, a", f"b[:] = np.tanh(a[::-1] * {name})"]))
            elif kind == 6:
                leave = rng.choice([f"return {number(1)}", *["break", "continue"] * in_loop])
                lines += [f"if {number(1)} > 0.5:", f"    {leave}"]
            elif kind < 10:
                lines += [f"if {number(1)} < 0.05:", *block(depth - 1, in_loop)]
                lines += ["else:", *block(depth - 1, in_loop)] if kind > 7 else []
            else:
                lines += [f"for n in range(int(2.3 + 2 * np.sin({name}))):"]
                lines += block(depth - 1, True)
        return [f"    {it}" for it in lines]

    start = "    u, v, n, a, b = 0.25, x, 0, np.zeros(3), np.array([0.5, y, 1.0])"
    end = f"    return {number()} + u * v + a @ b"
    return "\n".join([f"def f{seed}(x, y, z):", start, *block(3, False), *block(2, False), end])
