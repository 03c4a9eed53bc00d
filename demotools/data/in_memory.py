"""Between `Demonstrations` in memory and the files that the commands work on."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ParamSpec, TypeVar

import numpy as np

from demotools.episode import Demonstrations
from demotools.errors import DemotoolsError
from demotools.files import atomic_output, refuse_overwrite

P = ParamSpec("P")
R = TypeVar("R")


def save(demos: Demonstrations, path: Path, force: bool) -> None:
    # Here, since the converters' own modules use `takes_demonstrations`.
    from demotools.data.converters import demo
    from demotools.data.converters.exchange import Dataset, Description

    if not demos.steps:
        raise DemotoolsError(f"{demos!r} has no step, so {path.name} was not written.")
    refuse_overwrite(path, force)
    provenance = {"action_bounds": demos.action_bounds} if demos.action_bounds else {}
    dataset = Dataset(Description(demos.spec, demos.behavior, provenance), demos.episodes)
    with atomic_output(path) as scratch:
        demo.write(dataset, scratch, path)


def from_arrays(
    observations: Any, arrays: Mapping[str, Any], behavior: str, **units: Any
) -> Demonstrations:
    """Through an .npz file, so that arrays are checked and scaled exactly as `convert` does it."""
    from demotools.data.conversion import convert
    from demotools.format.reader import load

    sensors = observations if isinstance(observations, Mapping) else {"obs": observations}
    named = {f"obs_{index}": rows for index, rows in enumerate(sensors.values())} | dict(arrays)
    with TemporaryDirectory() as folder:
        source, target = Path(folder, "arrays.npz"), Path(folder, "arrays.demo")
        np.savez(source, **{name: rows for name, rows in named.items() if rows is not None})
        convert(source, target, **units)
        demos = load(target)
    specs = zip(demos.spec.observation_specs, sensors, strict=True)
    spec = replace(demos.spec, observation_specs=tuple(replace(s, name=n) for s, n in specs))
    return replace(demos, spec=spec, behavior=behavior, files=())


@contextmanager
def _as_files(given: Any) -> Iterator[Any]:
    parts = given if isinstance(given, list | tuple) else [given]
    if not any(isinstance(part, Demonstrations) for part in parts):
        yield given
        return
    with TemporaryDirectory() as folder:
        paths = list(parts)
        for index, part in enumerate(parts):
            if isinstance(part, Demonstrations):
                paths[index] = Path(folder, f"demonstrations_{index}.demo")
                save(part, paths[index], force=False)
        yield paths if parts is given else paths[0]


def takes_demonstrations(function: Callable[P, R]) -> Callable[P, R]:
    """Lets its arguments `demos`, `path` and `against` be `Demonstrations` or lists with some."""
    signature = inspect.signature(function)

    @wraps(function)
    def with_files(*args: P.args, **kwargs: P.kwargs) -> R:
        bound = signature.bind(*args, **kwargs)
        with ExitStack() as folders:
            for name in bound.arguments.keys() & {"demos", "path", "against"}:
                bound.arguments[name] = folders.enter_context(_as_files(bound.arguments[name]))
            return function(*bound.args, **bound.kwargs)

    return with_files
