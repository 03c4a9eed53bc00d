"""Recording on several workers. They send whole episodes, which join in one file."""

import itertools
import tempfile
from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from demotools.errors import Stopped
from demotools.format.writer import Counts
from demotools.interrupts import stop_event
from demotools.rollout.episode_runner import EpisodeRunner, recording_to
from demotools.rollout.episodes import EpisodeResults, PlayedEpisode
from demotools.rollout.recording.output import DemoHeader, Output
from demotools.rollout.workers.pool import RestartLimits, open_pool, worker_seed

_STEPS_PER_MESSAGE = 500


class _Episode(NamedTuple):
    records: bytes
    counts: Counts
    played: PlayedEpisode


class _Shard:
    def __init__(self, runner: EpisodeRunner, seed: int, index: int, restarts: int) -> None:
        self._play = partial(runner.play, seed=worker_seed(seed, index, restarts), worker=index)
        self._results: EpisodeResults | None = None

    def record(self, episodes_left: int) -> tuple[DemoHeader, list[_Episode]]:
        """What is recorded, and the next few episodes."""
        self._results = self._results or self._play(
            episodes_left, sink_for=recording_to(self._open_writer)
        )
        recorded: list[_Episode] = []
        for played in islice(self._results, episodes_left):
            recorded.append(_Episode(*self._writer.newest, played))
            if sum(episode.played.length for episode in recorded) >= _STEPS_PER_MESSAGE:
                break
        return self._header, recorded

    def _open_writer(self, header: DemoHeader) -> "_MemoryWriter":
        self._header, self._writer = header, _MemoryWriter()
        return self._writer

    def close(self) -> None:
        if self._results:
            self._results.close()


class _MemoryWriter:
    def __init__(self) -> None:
        self.path = Path(tempfile.gettempdir(), "episodes")  # Long ones wait beside it.
        self.newest = b"", Counts()

    def append(self, blocks: Iterable[bytes], counts: Counts) -> None:
        self.newest = b"".join(blocks), counts

    def close(self) -> None:
        pass


def record_shards(
    runner: EpisodeRunner, episodes: int, seed: int, output: Output, workers: int, ray: str | None
) -> EpisodeResults:
    """Yield each episode once it is in the file."""
    runner.factory.require_repeatable()
    workers = min(workers, max(episodes, 1))
    left = [len(range(index, episodes, workers)) for index in range(workers)]
    with ExitStack() as exits:
        make_shard = partial(_Shard, runner, seed)
        pool = exits.enter_context(open_pool(make_shard, workers, ray, RestartLimits()))
        # In turn and not as they come, so that a seed gives the same file each time.
        pending = deque((i, pool.submit(i, "record", count)) for i, count in enumerate(left))
        writer, numbers = None, itertools.count()
        while pending:
            index, result = pending.popleft()
            header, recorded = result()
            if stop_event().is_set():
                raise Stopped
            left[index] -= len(recorded)
            if left[index]:
                pending.append((index, pool.submit(index, "record", left[index])))
            if writer is None:
                writer = exits.enter_context(closing(output.open(header)))
            for episode in recorded:
                writer.append([episode.records], episode.counts)
                yield episode.played._replace(number=next(numbers))
