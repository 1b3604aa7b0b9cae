"""Stacks of independent problems, from which finished ones drop out."""

from typing import Annotated, Any

from torch import Tensor

Design = Annotated[Tensor, "job n p"]
Weights = Annotated[Tensor, "job output p"]
Flags = Annotated[Tensor, "job"]


def select[Record: tuple[Any, ...]](record: Record, jobs: Tensor) -> Record:
    """The same named tuple, with only these jobs in each of its tensors."""

    def part(field: Any) -> Any:
        if isinstance(field, tuple):
            return select(field, jobs)
        return field[jobs] if isinstance(field, Tensor) else field

    return type(record)(*map(part, record))


def assign[Record: tuple[Any, ...]](record: Record, jobs: Tensor, values: Record) -> None:
    """Overwrite these jobs in each tensor of a named tuple."""
    for field, value in zip(record, values, strict=True):
        field[jobs] = value


def total(values: Annotated[Tensor, "job ..."]) -> Annotated[Tensor, "job"]:
    return values.flatten(1).sum(1)


def each(values: Annotated[Tensor, "job"]) -> Annotated[Tensor, "job 1 1"]:
    return values[:, None, None]
