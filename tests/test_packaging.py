"""The wheel, as a user installs it."""

import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        shipped = set(archive.namelist())
    files = (path for path in (ROOT / "elicit_jax").rglob("*") if path.is_file())
    wanted = {path.relative_to(ROOT).as_posix() for path in files if path.suffix != ".pyc"}
    assert {"elicit_jax/py.typed", "elicit_jax/demo/elnino.csv"} < wanted < shipped


def test_a_missing_extra_is_named_with_its_command(tmp_path):
    code = """
import sys
sys.modules.update(dict.fromkeys(["xarray", "matplotlib", "jinja2"]))
import elicit_jax as ej
from typer.testing import CliRunner
from elicit_jax.cli import app

for use in (lambda: ej.xarray, ej.diagnostics.roc([0.1, 0.9], [0, 1]).plot):
    try:
        use()
    except ModuleNotFoundError as error:
        print(error)
for flags in ("a.nc --truth b.nc", "a.csv --report a.html"):
    result = CliRunner().invoke(app, f"score {flags}")
    print(result.exit_code, result.stderr, end="")
"""
    lines = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path)
    for line, extra in zip(lines.splitlines(), ["xarray", "plot"] * 2, strict=True):
        assert line.endswith(f'pip install ".[{extra}]"')
    assert lines.count("2 error: ") == 2
