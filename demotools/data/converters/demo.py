""".demo files as a source and a target."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from demotools.data.converters.exchange import Dataset, Description, blocks
from demotools.data.converters.lazy_rows import LazyRows
from demotools.data.editing.catalog import Catalog, Pair
from demotools.episode import Episode, SensorColumn
from demotools.format.generated import demo_pb2 as pb
from demotools.format.reader import as_floats, read_steps
from demotools.format.records import RecordBuilder, mark_ending
from demotools.format.specs import brain_parameters
from demotools.format.writer import file_name_for_header, write_messages


def read(catalog: Catalog) -> Dataset:
    by_sensor = zip(*(source.sensors for source in catalog.sources), strict=True)
    is_mixed = [len({way.is_png for way in ways}) > 1 for ways in by_sensor]

    def stored_alike(index: int, column: SensorColumn) -> SensorColumn:
        """Floats, for a camera that is PNG in only some of the inputs."""
        return LazyRows(column, range(len(column)), as_floats) if is_mixed[index] else column

    def episodes() -> Iterator[Episode]:
        for source in catalog.sources:
            demos, _ = read_steps(source.open(), source.layout)
            for episode in demos.episodes:
                columns = map(stored_alike, count(), episode.observations)
                yield replace(episode, observations=tuple(columns))

    return Dataset(Description(catalog.spec, catalog.behavior, catalog.provenance), episodes())


def write(dataset: Dataset, scratch: Path, path: Path) -> None:
    about = dataset.description
    builder = RecordBuilder(about.spec)
    write_messages(
        scratch,
        pb.DemonstrationMetaProto(demonstration_name=file_name_for_header(path)),
        brain_parameters(about.behavior, about.spec.action_spec, about.provenance),
        (pair for episode in dataset.episodes for pair in _pairs(builder, episode)),
    )


def _pairs(builder: RecordBuilder, episode: Episode) -> Iterator[Pair]:
    rows = zip(
        *(chain.from_iterable(blocks(column)) for column in episode.observations), strict=True
    )
    yield builder.first(next(rows, ()), episode.action_masks[0])
    for step, reward in enumerate(episode.rewards.tolist()):
        is_last = step == len(episode) - 1
        mask = None if is_last else episode.action_masks[step + 1]
        action = episode.actions.continuous[step], episode.actions.discrete[step]
        pair = builder.after(*action, reward, next(rows, ()), mask)
        pair.agent_info.group_reward = float(episode.group_rewards[step])
        if is_last:
            mark_ending(pair, episode.ending)
        yield pair
