"""Whole episodes as a .demo file, on disk or in memory."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from demotools.episode import Description, Episode, blocks
from demotools.format.demo_file import DemoFile
from demotools.format.generated import demo_pb2 as pb
from demotools.format.records import RecordBuilder, mark_ending
from demotools.format.specs import brain_parameters
from demotools.format.writer import file_name_for_header, write_messages


def write_episodes(
    file: io.BufferedIOBase, about: Description, episodes: Iterable[Episode], name: Path
) -> None:
    """`name` is the path that the file will have."""
    builder = RecordBuilder(about.spec)
    write_messages(
        file,
        pb.DemonstrationMetaProto(demonstration_name=file_name_for_header(name)),
        brain_parameters(about.behavior, about.spec.action_spec, about.provenance),
        (pair for episode in episodes for pair in _pairs(builder, episode)),
    )


def file_in_memory(about: Description, episodes: Iterable[Episode], name: Path) -> DemoFile:
    """For the tools that work on records. `name` stands for it in messages."""
    write_episodes(content := io.BytesIO(), about, episodes, name)
    return DemoFile.of(name, content.getvalue())


def _pairs(builder: RecordBuilder, episode: Episode) -> Iterator[pb.AgentInfoActionPairProto]:
    rows = zip(*(chain.from_iterable(blocks(each)) for each in episode.observations), strict=True)
    yield builder.first(next(rows, ()), episode.action_masks[0])
    for step, reward in enumerate(episode.rewards.tolist()):
        is_last = step == len(episode) - 1
        mask = None if is_last else episode.action_masks[step + 1]
        action = episode.actions.continuous[step], episode.actions.discrete[step]
        group_reward = float(episode.group_rewards[step])
        pair = builder.after(*action, reward, next(rows, ()), mask, group_reward)
        pair.agent_info.acted_by = int(episode.acted_by[step])
        if is_last:
            mark_ending(pair, episode.ending)
            pair.agent_info.mark = episode.mark
        yield pair
