"""A script that reads Parquet and Arrow files for `_typed.py`. It imports nothing but Polars.

Each request is a line of JSON. Each answer is a line with a size, or with the cause of failure,
and then that many bytes of an Arrow stream.
"""

import json
import sys
from pathlib import Path

import polars as pl

_MOST_CELLS = 1_000_000_000


def _read(path: str, scanner: str) -> bytes:
    # From bytes, so that no character of the name is taken for a pattern.
    scan = getattr(pl, scanner)(Path(path).read_bytes())
    schema = scan.collect_schema()
    if scan.select(pl.len()).collect().item() * len(schema) > _MOST_CELLS:
        raise ValueError(f"it has more than the limit of {_MOST_CELLS:,} cells. Split it.")
    as_labels = [
        pl.nth(i).cast(pl.String).cast(pl.Categorical)
        for i, dtype in enumerate(schema.dtypes())
        if dtype in (pl.Date, pl.Datetime, pl.Time, pl.String, pl.Categorical)
    ]
    return scan.with_columns(as_labels).collect().write_ipc_stream(None).getvalue()


if __name__ == "__main__":
    for request in sys.stdin.buffer:
        try:
            content = _read(*json.loads(request))
            answer = len(content)
        except (Exception, pl.exceptions.PanicException) as error:
            content, answer = b"", (str(error) or type(error).__name__).splitlines()[0]
        sys.stdout.buffer.writelines([json.dumps(answer).encode(), b"\n", content])
        sys.stdout.buffer.flush()
