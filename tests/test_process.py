"""The command as a process of its own."""

import os
import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the cache follows XDG_CACHE_HOME on Linux")
def test_compiled_programs_are_kept_privately(tmp_path):
    (tmp_path / "table.csv").write_text("predicted,observed,quantile_level\n1,2,0.25\n3,2,0.75\n")
    command = [sys.executable, "-m", "elicit_jax", "score", "table.csv", "--format", "csv"]
    environment = {k: v for k, v in os.environ.items() if "COMPILATION_CACHE" not in k}
    environment |= {"XDG_CACHE_HOME": str(tmp_path), "JAX_LOG_COMPILES": "1"}
    cold, warm = (
        subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        for _ in range(2)
    )
    assert cold.stdout == warm.stdout != ""
    assert "cache hit" not in cold.stderr
    assert "cache hit" in warm.stderr
    assert (tmp_path / "elicit_jax").stat().st_mode & 0o077 == 0
