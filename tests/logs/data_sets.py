"""The same rows in each format that a data set comes in."""

import io
import json

import pyarrow
import pyarrow.parquet

from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.spec.workspace import load_workspace


def parquet(rows, **metadata):
    return stored(pyarrow.Table.from_pylist(rows).replace_schema_metadata(metadata))


def stored(table):
    pyarrow.parquet.write_table(table, file := io.BytesIO())
    return file.getvalue()


def written(rows, suffix):
    if suffix == "parquet":
        return parquet(rows)
    if suffix == "csv":
        lines = [rows[0], *(row.values() for row in rows)]
        return "".join(",".join(f'"{cell}"' for cell in line) + "\n" for line in lines)
    return json.dumps(rows) if suffix == "yaml" else "".join(json.dumps(r) + "\n" for r in rows)


def plan_of(project, name, content):
    project.file(name, content)
    project.migration["corpus"] = name
    return make_plans(load_workspace(project.write()), Selection())[0]
