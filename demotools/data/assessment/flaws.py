"""The flaws of a set of recordings, in words. docs/checking.md states each rule."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from demotools.data.assessment.conflicts import find_conflicts
from demotools.data.assessment.digest import Digest
from demotools.data.assessment.failures import failed_takes, odd_endings, originals
from demotools.data.commands import SHELL, editing_command
from demotools.data.demonstrations import Demonstrations
from demotools.data.idle import long_idle_stretches
from demotools.data.keys import levels_of, nearest_level
from demotools.data.text import counted, index_ranges, number
from demotools.episode import ActedBy, Ending, Mark
from demotools.spec import Array

_ENOUGH = ((20, 60), (5, 500), (1, 5000))  # Episodes and steps. Any one pair will do.
_RARE_USES, _RARE_SHARE = 10, 0.02
_MAX_NAMED, _MAX_PLACES = 5, 3
_MIN_COPIED_STEPS = 10


@dataclass(frozen=True)
class Flaw:
    code: str
    message: str
    remedy: str
    episodes: list[int] = field(default_factory=list)  # Counted from 0, as in `select`.
    places: list[dict[str, int]] = field(default_factory=list)  # Examples. Steps count from 1.


Command = Callable[..., str]  # From a command's name, its output's suffix and its flags.


def assess(digest: Digest, errors: int, given: Sequence[Path], flags: list[str]) -> dict[str, Any]:
    """`errors` are those that `validate` found in the set's files.

    The advice's commands read the paths `given`, with `flags`.
    """
    demos, firsts = digest.demos, originals(digest.checksums)
    is_copy = firsts != np.arange(len(demos))

    def command(name: str, suffix: str, *options: str) -> str:
        return f"`{editing_command(name, suffix, given, demos.files, [*flags, *options])[SHELL]}`"

    flaws = [
        *_too_little(demos[~is_copy]),
        *_copies(demos, firsts, is_copy, command),
        *_failed_takes(demos, command),
        *_idle(digest, command),
        *_rare_actions(demos),
        *_inconsistent(digest),
    ]
    size = f"{counted(len(demos), 'episode')} with {counted(demos.steps, 'step')}"
    if errors:
        headline = f"Not ready: mend the {counted(errors, 'error')} that the checks list. ({size})"
    elif flaws:
        headline = f"{counted(len(flaws), 'thing')} to improve before you train on these {size}."
        headline = headline.replace("these 1 ", "this 1 ")
    else:
        headline = f"Ready to clone: {size}, and no flaw that recordings alone can show."
    return {
        "files": [str(file) for file in demos.files],
        "ready": not (errors or flaws),
        "headline": headline,
        "flaws": [asdict(flaw) for flaw in flaws],
    }


def _too_little(demos: Demonstrations) -> Iterator[Flaw]:
    if not any(len(demos) >= episodes and demos.steps >= steps for episodes, steps in _ENOUGH):
        none_ends = all(ending is Ending.UNFINISHED for ending in demos.endings)
        yield Flaw(
            "too-little-data",
            f"Too little data: {counted(len(demos), 'episode')}, {counted(demos.steps, 'step')}"
            f"{', and no episode is finished' * none_ends}.",
            "Record about 20 whole episodes from varied starts, or a few minutes of play.",
        )


def _copies(
    demos: Demonstrations, firsts: Array, is_copy: Array, command: Command
) -> Iterator[Flaw]:
    is_telling = demos.lengths >= _MIN_COPIED_STEPS  # In a small game, short takes repeat anyway.
    if len(copies := np.flatnonzero(is_copy & (is_telling | (is_copy.mean() >= 0.5)))):
        yield Flaw(
            "duplicates",
            f"Duplicates: {_episodes(copies)} of {len(demos):,} "
            f"repeat{'s' * (len(copies) == 1)} {_episodes(np.unique(firsts[copies]))} exactly.",
            "A copy teaches nothing new. Leave the copies out with "
            f"{command('select', 'selected', '--drop', index_ranges(copies, ','))}.",
            copies.tolist(),
            _places(demos, demos.first_steps[[copies[0], firsts[copies[0]]]]),
        )


def _failed_takes(demos: Demonstrations, command: Command) -> Iterator[Flaw]:
    """Those that are marked bad are dealt with."""
    is_failed = failed_takes(demos)
    if not len(failed := np.flatnonzero(is_failed & (np.array(demos.marks) == Mark.NONE))):
        return
    if demos.total_rewards.any():
        sign = (
            f"earned at most {number(demos.returns[failed].max())}, where the others typically "
            f"earn {number(np.nanmedian(demos.returns[~is_failed]))}"
        )
    else:
        is_late = odd_endings(demos)[1] is Ending.TRUNCATED
        sign = (
            f"{'ran out of time' if is_late else 'ended before the time limit'}, unlike the others"
        )
    yield Flaw(
        "failed-takes",
        f"Failed takes: {_episodes(failed)} of {len(demos):,} {sign}.",
        f"Look at {'it' if len(failed) == 1 else 'them'}, and leave out what failed with "
        f"{command('select', 'selected', '--drop', index_ranges(failed, ','))}.",
        failed.tolist(),
        _places(demos, demos.first_steps[failed[:_MAX_PLACES]]),
    )


def _idle(digest: Digest, command: Command) -> Iterator[Flaw]:
    demos = digest.demos
    firsts, lengths = long_idle_stretches(demos, digest.is_frozen)
    if len(firsts):
        episodes = np.unique(demos.episode_of_step[firsts])
        yield Flaw(
            "idle",
            f"Long idle stretches: nothing is pressed for up to {lengths.max():,} steps on end in "
            f"{_episodes(episodes)}, which is {lengths.sum() / demos.steps:.0%} of all steps.",
            "A clone may learn to stand still. Remove them with "
            f"{command('edit', 'trimmed', '--trim-idle')}.",
            episodes.tolist(),
            _places(demos, firsts[np.argsort(-lengths, kind="stable")[:_MAX_PLACES]]),
        )


def _choices(demos: Demonstrations) -> Iterator[tuple[Array, dict[int, str]]]:
    """Each action as a choice per step, and the names of those choices."""
    for axis, values in enumerate(np.nan_to_num(demos.actions.continuous).clip(-1, 1).T):
        levels, name = levels_of(values), f"continuous action {axis}"
        if levels and np.isin(values.astype(float).round(4), levels).all():
            names = {index: f"{name} = {level:g}" for index, level in enumerate(levels)}
            yield nearest_level(values, levels), names
        elif (values == 0).mean() > 0.1:  # A stick at rest, or a key that ramps.
            yield np.sign(values).astype(int), {-1: f"{name} below 0", 1: f"{name} above 0"}
    for branch, size in enumerate(demos.spec.action_spec.discrete_branches):
        made = demos.actions.discrete[:, branch]
        used = np.unique(made[(made >= 0) & (made < size)]).tolist()
        yield made, {choice: f"branch {branch} = {choice}" for choice in used}


def _rare_actions(demos: Demonstrations) -> Iterator[Flaw]:
    rare = []
    for made, names in _choices(demos):
        begins = np.diff(made, prepend=0) != 0
        begins[demos.first_steps] = True
        made = np.where(demos.acted_by == ActedBy.AGENT, np.iinfo(np.int32).min, made)
        most_steps = min(_RARE_SHARE, 0.2 / max(len(names), 1)) * demos.steps
        for choice, steps in zip(*np.unique(made, return_counts=True), strict=True):
            if choice in names and steps < most_steps:
                uses = np.flatnonzero(begins & (made == choice))
                rare += [(names[choice], uses)] * (len(uses) < _RARE_USES)
    if rare:
        rare.sort(key=lambda each: len(each[1]))
        named = [f"{name} is used {counted(len(uses), 'time')}" for name, uses in rare]
        more = [f"and so are {len(rare) - _MAX_NAMED:,} more"] * (len(rare) > _MAX_NAMED)
        yield Flaw(
            "rare-actions",
            f"Rare actions: {'; '.join(named[:_MAX_NAMED] + more)}.",
            f"If that is more than a slip, record at least {_RARE_USES} uses of each, in varied "
            "situations.",
            np.unique(demos.episode_of_step[np.concatenate([uses for _, uses in rare])]).tolist(),
            _places(demos, np.array([uses[0] for _, uses in rare[:_MAX_PLACES]])),
        )


def _inconsistent(digest: Digest) -> Iterator[Flaw]:
    if not (conflicts := find_conflicts(digest)):
        return
    demos = digest.demos
    places = _places(demos, np.array([conflicts.steps[0], conflicts.others[0]]))
    first, second = (f"episode {each['episode']} at step {each['step']:,}" for each in places)
    yield Flaw(
        "inconsistent",
        f"Different actions in the same situation: at {len(conflicts.steps):,} of the "
        f"{conflicts.comparable:,} steps that have a close match in another episode. Compare "
        f"{first} with {second}.",
        "If both ways work, keep them: `clone` can learn several. If something told you which to "
        "take, give the agent a sensor or a memory for it. Otherwise record one way only.",
        np.unique(demos.episode_of_step[conflicts.steps]).tolist(),
        places,
    )


def _episodes(indices: Array) -> str:
    return f"episode{'s' * (len(indices) > 1)} {index_ranges(indices, limit=8)}"


def _places(demos: Demonstrations, steps: Array) -> list[dict[str, int]]:
    return [place_of(demos, step) for step in steps.tolist()]


def place_of(demos: Demonstrations, step: int) -> dict[str, int]:
    episode = int(np.searchsorted(demos.first_steps, step, "right")) - 1
    return {"episode": episode, "step": step - int(demos.first_steps[episode]) + 1}
