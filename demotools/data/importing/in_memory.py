"""The reader under `Demonstrations.from_arrays`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from demotools.data.dataset import Dataset
from demotools.data.importing.assembly import Import, ImportOptions
from demotools.data.importing.environment import units_of
from demotools.data.importing.listing import Listing, Origin
from demotools.spec import Array


def dataset_of_arrays(named: Mapping[str, Any], env: Any, action_bounds: Any) -> Dataset:
    origin = Origin("The input of from_arrays", "arrays of steps")
    with origin.reading():
        arrays = dict(_flattened(named))
    options = ImportOptions(units_of(env, None, None, action_bounds))
    return Import(Listing(lambda: [arrays], "Behavior"), origin, options).dataset


def _flattened(named: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Array]]:
    for name, value in named.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}/")
        elif value is not None:
            yield f"{prefix}{name}", np.asarray(value)
