"""Has pyiceberg read a table of the `kafka-iceberg` workload.

Takes the properties of a REST catalog as JSON, a table, a file of events and a number of copies.
Prints the bytes of the table's files, if they are zstd Parquet and hold each event that many times.
"""

import json
import sys

import pyarrow as pa  # type: ignore
from columns import SCHEMA, read_events
from pyarrow import compute, parquet
from pyiceberg.catalog.rest import RestCatalog  # type: ignore


def check(properties: dict[str, str], name: str, events: str, copies: int) -> int:
    table = RestCatalog("bench", **properties).load_table(name)
    found, expected = table.scan().to_arrow().cast(SCHEMA), read_events(events)
    counts = pa.Table.from_struct_array(compute.value_counts(found["id"]))
    if counts.num_rows != expected.num_rows or counts["counts"].unique().to_pylist() != [copies]:
        sys.exit(f"its {found.num_rows} rows do not have each id {copies} times")
    # An event's id is its place in the file.
    if not found.equals(expected.take(found["id"])):
        sys.exit("its rows differ from the events of their ids")

    files = [task.file for task in table.scan().plan_files()]
    for file in files:
        footer = parquet.read_metadata(table.io.new_input(file.file_path).open())
        if footer.row_group(0).column(0).compression != "ZSTD":
            sys.exit(f"{file.file_path} is not compressed with zstd")
    return sum(file.file_size_in_bytes for file in files)


if __name__ == "__main__":
    match sys.argv[1:]:
        case [properties, name, events, copies]:
            print(check(json.loads(properties), name, events, int(copies)))
        case _:
            sys.exit(__doc__)
