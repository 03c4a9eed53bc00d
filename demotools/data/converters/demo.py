""".demo files as a source and a target."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

from demotools.data.dataset import Dataset
from demotools.data.editing.catalog import Catalog
from demotools.data.importing.lazy_rows import LazyRows
from demotools.data.loading import read_steps
from demotools.episode import Description, Episode, SensorColumn
from demotools.format.episode_records import write_episodes
from demotools.format.reader import as_floats


def read(catalog: Catalog) -> Dataset:
    def stored_alike(index: int, column: SensorColumn) -> SensorColumn:
        """Floats, for a camera that is PNG in only some of the inputs."""
        return LazyRows(column, range(len(column)), as_floats) if is_mixed[index] else column

    def episodes() -> Iterator[Episode]:
        for source in catalog.sources:
            demos, _ = read_steps(source.open(), source.layout)
            for episode in demos.with_sensors(source.order).episodes:
                columns = map(stored_alike, count(), episode.observations)
                yield replace(episode, observations=tuple(columns))

    sensors = range(len(catalog.spec.observation_specs))
    is_mixed = [
        len({each.stored(index).is_png for each in catalog.sources}) > 1 for index in sensors
    ]
    return Dataset(Description(catalog.spec, catalog.behavior, catalog.provenance), episodes())


def write(dataset: Dataset, scratch: Path, path: Path) -> None:
    with scratch.open("wb") as file:
        write_episodes(file, dataset.description, dataset.episodes, path)
