"""Column names and types on disk."""

from enum import IntEnum

import pyarrow as pa

from risksweep_workers.columns import COLUMNS

# Raise this, and add a migration, whenever an older release would misread a new folder.
FORMAT = 1
FORMAT_KEY = b"risksweep.format"

ARROW_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}
ORIGIN = ("device", "host", "versions")  # where a row was computed, and with which libraries
RESULTS = pa.schema(
    [
        (name, pa.string() if issubclass(column.kind, IntEnum) else ARROW_TYPES[column.kind])
        for name, column in COLUMNS.items()
    ]
    + [(name, pa.string()) for name in ORIGIN]
)
# A part also holds each job's settings, so that it can be read on its own.
PART = pa.schema(
    [("cell", pa.string()), ("seed", pa.int64()), ("decomposed", pa.bool_()), *RESULTS]
)

LEADING = ("n", "m", "d", "algorithm")
METRICS = tuple(name for name, column in COLUMNS.items() if column.metric)
STATISTICS = ("mean", "se", "median", "q25", "q75")

RESERVED = frozenset(
    {
        *PART.names,
        "algorithm",
        "n_params",
        "outputs",
        "tuned",
        "heavy_tail",
        "position",
        "diverged",
        "failed",
    }
    | {f"{metric}_{statistic}" for metric in METRICS for statistic in STATISTICS}
)
