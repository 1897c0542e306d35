"""The code that users copy."""

import re
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import elicit_jax as ej

ROOT = Path(__file__).parents[1]
PAGES = [
    p
    for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in p.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_in_the_manual_runs(page):
    namespace = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(block, namespace)
    assert "ej" in namespace


@pytest.mark.parametrize("library", ["scoringrules", "properscoring", "optax"])
def test_calls_listed_as_equivalent_are(library):
    with warnings.catch_warnings(action="ignore"):
        peer = pytest.importorskip(library, reason="it comes with the `bench` extra")
    section = (ROOT / "docs" / "coming-from.md").read_text("utf-8").split(f"## {library}\n")[1]
    pairs = re.findall(r"^\| `(\w+\(.*?)` \| `(.*?)` \|", section.split("## ")[0], re.MULTILINE)
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=6), "x": rng.normal(size=(6, 5)), "v": rng.normal(size=(6, 5, 2))}
    data |= {"q": np.sort(data["x"]), "levels": np.linspace(0.1, 0.9, 5), "p": rng.random(6)}
    data |= {"e": np.arange(6.0) % 2, "k": np.arange(6) % 5, "logits": data["x"]}
    data |= {"probs": rng.dirichlet(np.ones(5), 6), "np": np, "jnp": jnp}
    data |= {name: getattr(ej, name) for name in ej.__all__}
    assert len(pairs) >= 5
    for theirs, ours in pairs:
        with jax.enable_x64(True):
            want = eval(f"peer.{theirs}", {"peer": peer, **data})
        assert_allclose(eval(ours, data), want, rtol=1e-6, err_msg=ours)


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
                assert anchor in anchors, f"{page.name}: {file}#{anchor}"
