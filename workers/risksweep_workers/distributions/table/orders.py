"""A seed's order of a table's rows. Training takes them from the front, testing from the back."""

from typing import Annotated

import numpy as np

from risksweep_workers.distributions.table.records import Integers, Records


def shuffled(records: Records, rows: int, random: np.random.Generator) -> Integers:
    """Order the first `rows` rows. Groups stay together, and classes are evenly spread."""
    order = random.permutation(rows)
    classes = records.labels[:rows].astype(np.int64) if records.classes else None
    if records.groups is None:
        return order if classes is None else order[_spread(classes[order], random)]

    groups = records.groups[:rows]
    turns = random.permutation(groups.max() + 1)
    if classes is not None:
        turns = turns[_spread(_commonest(classes, groups)[turns], random)]
    return order[np.argsort(np.argsort(turns)[groups[order]], kind="stable")]


def _spread(classes: Integers, random: np.random.Generator) -> Integers:
    """An order that starts with one of each class, and then keeps to their shares.

    Member r of a class of c stands (r + u)/c of the way along, with one uniform u for the class.
    """
    sizes = np.bincount(classes)
    ranks = np.empty_like(classes)
    starts = np.repeat(sizes.cumsum() - sizes, sizes)
    ranks[np.argsort(classes, kind="stable")] = np.arange(len(classes)) - starts
    places = (ranks + random.random(len(sizes))[classes]) / sizes[classes]
    return np.argsort(places - (ranks == 0), kind="stable")


def _commonest(classes: Integers, groups: Integers) -> Annotated[Integers, "group"]:
    k = classes.max() + 1
    pairs, counts = np.unique(groups * k + classes, return_counts=True)
    pairs = pairs[np.lexsort((counts, pairs // k))]
    last = np.append(np.diff(pairs // k) > 0, True)
    commonest: Integers = pairs[last] % k
    return commonest
