"""Reads lake tables with an external engine. The only argument is iceberg or delta.

Each input line requests a table's rows, optionally filtered. They are written to a
Parquet file, and one line of output gives the table's types or the error.
"""

import datetime
import decimal
import json
import operator
import sys
import traceback
import uuid

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

COMPARE = {"in": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
PARSE = {
    "boolean": lambda text: text == "true",
    "integer": int,
    "bigint": int,
    "real": float,
    "double precision": float,
    "decimal": decimal.Decimal,
    "date": datetime.date.fromisoformat,
    "timestamp": datetime.datetime.fromisoformat,
    "timestamptz": datetime.datetime.fromisoformat,
    "bytea": lambda text: bytes.fromhex(text[2:]),
}


def parse_operand(request):
    return PARSE.get(request["kind"], str)(request["value"])


def format_sql_literal(text, kind, arrow_type):
    if kind == "bytea":
        return f"X'{text[2:]}'"
    if kind in ("real", "double precision"):
        return f"cast('{text}' as {kind})"
    if kind == "decimal":
        return f"cast('{text}' as decimal({arrow_type.precision}, {arrow_type.scale}))"
    return text if kind in ("boolean", "integer", "bigint") else "'" + text.replace("'", "''") + "'"


def read_iceberg(request):
    from pyiceberg import expressions as e
    from pyiceberg.table import StaticTable

    table = StaticTable.from_metadata(request["location"], request["options"])
    condition = e.AlwaysTrue()
    if request["op"] == "is null":
        condition = e.IsNull(request["column"])
    elif request["op"]:
        compare = {"in": e.EqualTo, "<": e.LessThan, "<=": e.LessThanOrEqual, ">": e.GreaterThan, ">=": e.GreaterThanOrEqual}
        value = uuid.UUID(parse_operand(request)) if request["kind"] == "uuid" else parse_operand(request)
        condition = compare[request["op"]](request["column"], value)
    scan = table.scan(condition)
    return scan.to_arrow(), [str(field.field_type) for field in table.schema().fields], len(list(scan.plan_files()))


def read_delta(request):
    from deltalake import DeltaTable, QueryBuilder

    table = DeltaTable(request["location"], storage_options=request["options"])
    types = [field["type"] for field in json.loads(table.schema().to_json())["fields"]]
    condition, where = None, ""
    dataset = table.to_pyarrow_dataset()
    if request["op"]:
        name = '"' + request["column"].replace('"', '""') + '"'
        if request["op"] == "is null":
            condition, where = ds.field(request["column"]).is_null(), f"where {name} is null"
        else:
            value = pa.scalar(parse_operand(request), dataset.schema.field(request["column"]).type)
            condition = COMPARE[request["op"]](ds.field(request["column"]), value)
            literal = format_sql_literal(request["value"], request["kind"], value.type)
            where = f"where {name} {request['op'].replace('in', '=')} {literal}"
    rows = dataset.to_table(filter=condition)
    # delta-rs has a second reader, with pruning of its own.
    queried = pa.table(QueryBuilder().register("t", table).execute(f"select * from t {where}").read_all())
    listed = [sorted(map(repr, t.to_pylist())) for t in (rows, queried.cast(rows.schema))]
    assert listed[0] == listed[1], f"pyarrow reads {listed[0]} and DataFusion reads {listed[1]}"
    return rows, types, len(list(dataset.get_fragments(condition)))


read = {"iceberg": read_iceberg, "delta": read_delta}[sys.argv[1]]
for line in sys.stdin:
    parsed_request = json.loads(line)
    try:
        result_rows, column_types, files = read(parsed_request)
        pq.write_table(result_rows, parsed_request["to"])
        response = {"types": column_types, "files": files}
    except Exception:
        response = {"error": traceback.format_exc()}
    print(json.dumps(response), flush=True)
