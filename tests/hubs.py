"""Small made-up hubs, and the command run on them."""

import datetime
import json

import polars as pl
from typer.testing import CliRunner

from elicit_jax.cli import app

WEEKS = [str(datetime.date(2030, 1, 5) + datetime.timedelta(weeks=n)) for n in range(8)]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def write_hub(folder, rows, truth, output_types, *, target=(), named_rounds=False, series=False):
    """A file for each model and round. The second column of `rows` dates the rounds."""
    rows = pl.DataFrame(rows)
    ids = [name for name in rows.columns[1:] if not name.startswith(("output_type", "value"))]

    def one_round(rows, round_id):
        task = {
            "task_ids": {name: {"optional": rows[name].unique().to_list()} for name in ids},
            "output_type": output_types,
            "target_metadata": [dict(target)],
        }
        from_variable = {"round_id_from_variable": not named_rounds}
        return {**from_variable, "round_id": round_id, "model_tasks": [task]}

    rounds = [one_round(rows, ids[0])]
    if named_rounds:
        rounds = [one_round(own, f"round_{date}") for (date,), own in rows.group_by(ids[0])]
    hub, truth_name = folder / "hub", "time-series" if series else "oracle-output"
    write(hub / "hub-config/tasks.json", json.dumps({"rounds": rounds}))
    write(hub / f"target-data/{truth_name}.csv", pl.DataFrame(truth).write_csv())
    for (model, date), own in rows.group_by("model", ids[0]):
        write(hub / f"model-output/{model}/{date}-{model}.csv", own.drop("model").write_csv())
    return hub


def median_hub(folder):
    """In each of two rounds, model a misses by 1 and b by 2."""
    rows = [
        {"model": model, "reference_date": week, "target": "cases", "output_type": "median"}
        | {"output_type_id": None, "value": 10 + miss}
        for miss, model in enumerate("ab", 1)
        for week in WEEKS[:2]
    ]
    return write_hub(folder, rows, {"reference_date": WEEKS, "oracle_value": 10}, {"median": {}})


def elicit(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def board(*arguments, status=0):
    result = elicit("score", *arguments, "--format", "json")
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


def refusal(*arguments):
    result = elicit("score", *arguments)
    assert (result.exit_code, result.stdout) == (2, ""), result.output
    return result.stderr
