"""Streams the steps of many agents into one file, an unbroken episode at a time."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Protocol

from demotools.episode import ActedBy, Ending, Mark
from demotools.errors import DemotoolsError
from demotools.format.framing import delimited
from demotools.format.generated.demo_pb2 import AgentInfoActionPairProto
from demotools.format.records import RecordBuilder, mark_ending
from demotools.format.writer import Counts, LiveWriter
from demotools.spec import Array, BehaviorSpec

_MEMORY_PER_EPISODE = 2**20  # A longer episode waits on disk.


class _SpooledEpisode:
    """The newest record is held back, because only later is it known to be the last."""

    def __init__(self, first: AgentInfoActionPairProto, folder: Path) -> None:
        # Beside the output, since the system's temporary folder may itself be memory.
        self.spool = SpooledTemporaryFile(_MEMORY_PER_EPISODE, dir=str(folder))  # noqa: SIM115
        self.counts = Counts()  # Of the records in the spool.
        self.steps = 0
        self.newest, self.mark = first, Mark.NONE

    def store_newest(self) -> None:
        self.spool.write(delimited(self.newest.SerializeToString()))
        self.counts.add(self.newest.agent_info)

    def move_to(self, writer: "EpisodeWriter") -> None:
        self.spool.seek(0)
        writer.append(iter(partial(self.spool.read, _MEMORY_PER_EPISODE), b""), self.counts)
        self.spool.seek(0)
        self.spool.truncate()
        self.counts = Counts()

    def discard(self) -> None:
        with suppress(OSError):
            self.spool.close()


class EpisodeWriter(Protocol):
    path: Path

    def append(self, blocks: Iterable[bytes], counts: Counts) -> None: ...

    def close(self) -> None: ...


class StepSink(Protocol):
    """What takes the steps of episodes as they are played, as a `Recorder` does."""

    def begin(self, agent: Hashable, observations: Sequence[Array], mask: Array | None) -> None: ...

    def add(
        self,
        agent: Hashable,
        continuous: Array,
        discrete: Array,
        reward: float,
        observations: Sequence[Array],
        mask: Array | None,
        group_reward: float = 0.0,
        acted_by: ActedBy = ActedBy.DEMONSTRATOR,
    ) -> None: ...

    def end(self, agent: Hashable, ending: Ending) -> None: ...

    def discard(self, agent: Hashable) -> None: ...


class Recorder:
    """Call `begin`, then `add` for each step, then `end`; agents may interleave freely."""

    def __init__(self, writer: EpisodeWriter, spec: BehaviorSpec) -> None:
        self._builder, self._writer = RecordBuilder(spec), writer
        self._open: dict[Hashable, _SpooledEpisode] = {}
        self._is_closed = False
        self._last_saved: _SpooledEpisode | None = None
        self.episodes = 0
        self.steps = 0

    def is_recording(self, agent: Hashable) -> bool:
        return agent in self._open

    def begin(self, agent: Hashable, observations: Sequence[Array], mask: Array | None) -> None:
        """Start an episode. One that the agent was still in counts as truncated."""
        if self._is_closed:
            raise DemotoolsError(f"The recording {self._writer.path} is closed. Start a new one.")
        if self.is_recording(agent):
            self.end(agent, Ending.TRUNCATED)
        first = self._builder.first(observations, mask)
        self._open[agent] = _SpooledEpisode(first, self._writer.path.parent)

    def add(
        self,
        agent: Hashable,
        continuous: Array,
        discrete: Array,
        reward: float,
        observations: Sequence[Array],
        mask: Array | None,
        group_reward: float = 0.0,
        acted_by: ActedBy = ActedBy.DEMONSTRATOR,
    ) -> None:
        """Add an action, with the reward, observations and mask that followed it."""
        record = self._builder.after(continuous, discrete, reward, observations, mask, group_reward)
        record.agent_info.acted_by = acted_by
        # Out of `_open` meanwhile, so that Ctrl-C cannot leave a half-updated episode to be saved.
        episode = self._open.pop(agent)
        with self._writing(episode):
            episode.store_newest()
        episode.newest, episode.steps = record, episode.steps + 1
        self._open[agent] = episode

    def end(self, agent: Hashable, ending: Ending) -> None:
        mark_ending(self._open[agent].newest, ending)
        self._save(self._open.pop(agent))

    def mark(self, agent: Hashable, mark: Mark) -> int | None:
        """Mark the agent's episode, or if that has no step yet, the one that was saved last.

        Returns that episode's number from 1, if there is one.
        """
        if self._open[agent].steps:
            self._open[agent].mark = mark
            return self.episodes + 1
        if not ((saved := self._last_saved) and isinstance(self._writer, LiveWriter)):
            return None
        old = delimited(saved.newest.SerializeToString())
        saved.newest.agent_info.mark = mark
        with self._writing(saved):
            self._writer.replace_last_record(old, delimited(saved.newest.SerializeToString()))
        return self.episodes

    def flush(self) -> None:
        """Write the episode in progress so far, so that it survives a kill.

        It must be the only one until it ends, and can no longer be discarded.
        """
        for episode in self._open.values():
            # A lone first record would lie in the file if no step followed.
            if episode.steps > 1 and episode.counts.records:
                with self._writing(episode):
                    episode.move_to(self._writer)

    def discard(self, agent: Hashable) -> None:
        self._open.pop(agent).discard()

    def close(self) -> None:
        """Finish the file, keeping the episodes in progress as unfinished ones."""
        self._is_closed = True
        try:
            started = [agent for agent, episode in self._open.items() if episode.steps]
            for agent in started[:-1]:
                self.end(agent, Ending.UNFINISHED)
            if started:  # The file's tail needs no mark.
                self._save(self._open.pop(started[-1]))
        finally:
            self._release()

    def _save(self, episode: _SpooledEpisode) -> None:
        if episode.steps:
            episode.newest.agent_info.mark = episode.mark
            with self._writing(episode):
                episode.store_newest()
                episode.move_to(self._writer)
            self._last_saved = episode
            self.episodes += 1
            self.steps += episode.steps
        episode.discard()

    def _release(self) -> None:
        self._is_closed = True
        while self._open:
            self._open.popitem()[1].discard()
        self._writer.close()

    @contextmanager
    def _writing(self, episode: _SpooledEpisode) -> Iterator[None]:
        try:
            yield
        except (OSError, DemotoolsError) as error:
            episode.discard()
            self._release()
            if not isinstance(error, OSError):
                raise
            raise DemotoolsError(
                f"{self._writer.path} could not be written: {error.strerror}. It keeps the "
                f"{self.episodes} episodes saved so far. Free some space, and record the rest "
                "to a new file."
            ) from error
