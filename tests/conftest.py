import gc
import os
from pathlib import Path

import hypothesis
import jax
import pytest
from jax._src import compiler

# Several workers share one GPU, if there is one.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax.config.update("jax_num_cpu_devices", 4)
# Tracing makes many objects that live on, and records a stack for each operation.
gc.set_threshold(200_000, 20, 100)
jax.config.update("jax_traceback_in_locations_limit", 0)

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _compile_quickly(request, monkeypatch):
    """Compiling takes most of the suite's time, and these options halve it."""
    if request.node.get_closest_marker("optimised") or jax.default_backend() != "cpu":
        return
    quick = {"xla_backend_optimization_level": 0, "xla_cpu_parallel_codegen_split_count": 1}
    usual = compiler.get_compile_options
    monkeypatch.setattr(
        compiler,
        "get_compile_options",
        lambda **given: usual(**{**given, "env_options_overrides": quick}),
    )


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real hubs keep their own licences and are not in ../shared/data")
    return folder
