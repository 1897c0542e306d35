import re

import pytest
from typer.testing import CliRunner

from elicit_jax.cli import app

SOURCE = """\
import jax, jax.numpy as jnp, numpy as np
y = jnp.arange(7.0)
def variance(p, x): return p @ x**2 - (p @ x) ** 2
def mean(p): return p @ y
def twisted(p, x): return jnp.stack([p @ x + (p @ x**2) * (p @ x**3) / 99, p @ x**3])
def median(p, x): return x[jnp.sum(jnp.cumsum(p) < 0.5)]
def logarithm(p, x): return p @ jnp.log(x)
def matrix(p): return jnp.outer(p, p)
def branching(p): return p[0] if p[0] > 0.5 else p[1]
def in_numpy(p): return np.linalg.norm(np.asarray(p))
def looping(p): return jax.lax.while_loop(lambda r: r < p[0], lambda r: r + p[1], 0.0)
def seventh(p): return p[6]
import elicit_jax as ej
from elicit_jax import brier_score
def linear(p, y): return -p[y]
def brier(p, y): return jnp.sum((p - jax.nn.one_hot(y, len(p))) ** 2)
def weighted(p, y): return -jnp.arange(1.0, 5) @ (jnp.log(p) * (jnp.arange(4) == y))
def of_the_mean(p, y): return (p @ jnp.arange(len(p)) - y) ** 2
def summed(p, x): return jnp.sum(p * x**2) - jnp.sum(p * x) ** 2
def either(p, y): return jnp.sum((p * jnp.arange(len(p)) - y) ** 2)
class Cubic(ej.Entropy):
    def __call__(self, p): return jnp.sum(p**3)
class Scaled(ej.Entropy):
    scale: float
    def __call__(self, p): return self.scale * jnp.sum(p**2)
concave = Scaled(-1.0)
"""


@pytest.fixture
def check(tmp_path):
    def check(name, *options, source=SOURCE):
        (tmp_path / "mine.py").write_text(source)
        return CliRunner().invoke(app, ["check", f"{tmp_path / 'mine.py'}:{name}", *options])

    return check


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (
            ["variance", "--support", "-1,0,2"],
            r"Not elicitable.* p = \(.* q = \(.*mixture.*\(-1, 0, 2\)",
        ),
        (["mean"], "Elicitable: there is a loss.*on 7 outcomes"),
        (["seventh"], "Elicitable.*on 7 outcomes"),
        (["twisted"], "No smooth score"),
        (["median"], r"Undecided.*ej\.properties\.Quantile"),
        (["linear"], r"Not proper on 3 outcomes.*truth is \(.*forecast \(.*lower by 0.1"),
        (["brier", "--outcomes", "4"], "Strictly proper.* on 4 outcomes"),
        (["brier_score"], "Strictly proper"),
        (["weighted"], "Not proper on 4 outcomes"),
        (["of_the_mean"], "but not strictly"),
        (["Cubic"], "Strictly proper"),
        (["concave"], "Not proper"),
        (["summed"], "Not elicitable"),
        (["either", "--as", "loss"], "Not proper"),
    ],
)
def test_verdict_in_words(check, arguments, words):
    result = check(*arguments)
    assert result.exit_code == 0, result.output
    assert re.search(words, " ".join(result.stdout.split()))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["logarithm", "--support", "-1,1,2"], "value is NaN"),
        (["matrix"], r"number or a vector.*shape \(5, 5\).*--outcomes"),
        (["branching"], "cannot trace"),
        (["in_numpy"], "cannot trace"),
        (["looping"], "cannot differentiate.*custom_root"),
        (["seventh", "--outcomes", "5"], "IndexError"),
        (["mean", "--outcomes", "4"], "with 4 outcomes raised TypeError"),
        (["seventh", "--outcomes", "100000"], "2 to 500 outcomes"),
        (["variance", "--support", "1;2"], "--support takes numbers"),
        (["absent"], "defines no function `absent`"),
        (["either"], "could be a loss.*`--as loss` or `--as statistic`"),
        (["linear", "--as", "statistic"], r"`statistic\(p, x\)` with 9 outcomes raised"),
        (["variance", "--as", "loss", "--outcomes", "3"], "Calling the loss with 3 outcomes"),
        (["linear", "--outcomes", "1000"], "2 to 200 outcomes"),
        (["Cubic", "--support", "1,2"], "takes --outcomes, not --support"),
        (["Scaled"], "Name an instance"),
    ],
)
def test_unusable_statistics_get_one_message(check, arguments, words):
    result = check(*arguments)
    assert result.exit_code == 2
    assert re.fullmatch(f"error: .*{words}.*\n", result.stderr)


@pytest.mark.parametrize("line", ["1 / 0", "def f(:"])
def test_a_broken_file_is_named_with_its_line(check, line):
    assert "mine.py, line 2: " in check("f", source=f"\n{line}").stderr
