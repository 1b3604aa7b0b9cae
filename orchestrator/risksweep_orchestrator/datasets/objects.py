"""Tables that are already in memory: frames, arrays, torch Datasets and the shipped examples."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risksweep_orchestrator.datasets.sheet import Column, Sheet, check_names, check_size
from risksweep_orchestrator.errors import InputError, shown, suggestion

LABEL = "y"  # the name of labels that come apart from their inputs
EXAMPLES = ("diabetes", "digits")


def from_frame(name: str, frame: Any) -> Sheet:
    """A pandas or Polars frame, an Arrow table, or a mapping of names to columns."""
    return Sheet(name, _columns(frame))


def from_pair(name: str, x: Any, y: Any) -> Sheet:
    """Inputs, which may be a frame, and their labels if there are any."""
    columns = _columns(x) if is_frame(x) else {"x": from_array(x)}
    if y is None:
        return Sheet(name, columns)
    return Sheet(name, columns | {label_name(x): from_array(y)})


def label_name(x: Any) -> str:
    """A name for the labels that none of these inputs has."""
    taken, name = {str(key).strip() for key in _names(x)} if is_frame(x) else set(), LABEL
    while name in taken:
        name += "_"
    return name


def from_dataset(name: str, dataset: Any) -> Sheet:
    """A torch Dataset of (input, label) pairs. Each is taken only once."""
    from torch.utils.data import IterableDataset

    indexed = hasattr(dataset, "__len__") and not isinstance(dataset, IterableDataset)
    inputs, labels = [], []
    for item in (dataset[i] for i in range(len(dataset))) if indexed else dataset:
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise InputError(f"must give (input, label) pairs, not {shown(item)}")
        inputs.append(_numpy(item[0]))
        labels.append(_numpy(item[1]))
        check_size(len(dataset) if indexed else len(inputs), inputs[0].size)
    return from_pair(name, inputs, labels)


def from_example(name: str) -> Sheet:
    """Data that scikit-learn ships. The digits' pixels are scaled to [0, 1]."""
    from sklearn.datasets import load_diabetes, load_digits

    if name not in EXAMPLES:
        raise InputError(f"is not an example; {suggestion(name, EXAMPLES)}")
    if name == "diabetes":
        return from_pair(name, *load_diabetes(return_X_y=True))
    x, y = load_digits(return_X_y=True)
    return from_pair(name, x / 16, pa.array(y).dictionary_encode())


def is_frame(value: Any) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "columns")


def from_array(values: Any) -> Column:
    """One column. An array with further axes, such as images, gives a vector for each row."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return _from_arrow(values)
    try:
        if hasattr(values, "iloc") and values.ndim == 1 and values.dtype != object:
            return _from_arrow(pa.array(values))
        array = _numpy(values)
        if array.dtype == object and array.size and np.ndim(array.flat[0]):
            array = np.stack(array.tolist())
    except ValueError:
        raise InputError("holds rows of different shapes; give them all the same") from None
    if not array.ndim or not array.size:
        raise InputError(f"needs a value for each row, not {shown(values)}")
    array = array.reshape(len(array), -1)
    if array.dtype.kind in "biuf":
        return array
    if array.shape[1] > 1:
        raise InputError("an array of several columns must hold numbers; use a DataFrame")
    try:
        return _from_arrow(pa.array(array[:, 0], from_pandas=True))
    except pa.ArrowException:  # numbers among text
        return pa.array(["" if v is None else str(v) for v in array[:, 0]], pa.large_string())


def _numpy(values: Any) -> Any:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    if hasattr(values, "toarray"):
        check_size(*values.shape)
        values = values.toarray()
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(values.mask, np.nan, values.data)
    return np.asarray(values)


def _names(frame: Any) -> list[Any]:
    if not is_frame(frame):
        raise InputError(f"must be a DataFrame, not {shown(frame)}; give an array as x")
    if isinstance(frame, Mapping):
        return list(frame)
    return list(frame.column_names if isinstance(frame, pa.Table) else frame.columns)


def _columns(frame: Any) -> dict[str, Column]:
    keys = _names(frame)
    names = [str(key).strip() for key in keys]
    check_names(names)
    return {name: from_array(frame[key]) for name, key in zip(names, keys, strict=True)}


def _from_arrow(column: Any) -> Column:
    """Numbers become an array and text stays text. Categories and dates keep their types."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    kind, types = column.type, pa.types
    if types.is_integer(kind) and not column.null_count:
        return column.to_numpy()[:, None]
    numeric = (types.is_integer, types.is_floating, types.is_decimal, types.is_null)
    if any(test(kind) for test in numeric):
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)[:, None]
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return from_array(column.to_numpy(zero_copy_only=False))
    if types.is_dictionary(kind) or types.is_temporal(kind) or types.is_nested(kind):
        return column
    try:
        return pc.utf8_trim_whitespace(column.cast(pa.large_string())).fill_null("")
    except pa.ArrowException:
        return column
