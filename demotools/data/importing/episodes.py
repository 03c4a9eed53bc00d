"""The one resolver of episodes. It weighs all evidence, and refuses where that conflicts.

Lists (lengths, ends, starts, ids, or the format's own episodes) and flags each say where episodes
end. Next observations, step counters and times show resets. A gap in a counter or in the time is a
cut: the task went on, and the recording did not.
"""

from typing import NamedTuple

import numpy as np

from demotools.data.importing.changes import Changes
from demotools.data.importing.lazy_rows import values_of
from demotools.data.importing.listing import Arrays, Origin
from demotools.data.importing.roles import ACTIONS, Roles
from demotools.episode import Ending, Mark
from demotools.format.limits import FormatError
from demotools.spec import Array

_ENDING_FLAGS = ("terminated", "truncated", "done", "cut")
_GAPS = {"step": 1.5, "time": 10.0}  # Times the usual difference. Real clocks jitter.
_MAX_SHARE_OF_ZEROS = 0.05  # Where zeros are commoner, a tail of them may be real.


class Span(NamedTuple):
    """The rows of one episode's steps."""

    start: int
    stop: int
    ending: Ending
    has_final_row: bool  # Row `stop` holds its final observation, and no step.
    is_cut: bool  # The source has no final observation for it, since it knows of no ending here.
    has_stale_next: bool  # Its last next observation is from after the reset.
    mark: Mark


def whole_numbers(values: Array, what: str) -> Array:
    if not ((values == np.round(values)) & (values >= -(2**31)) & (values < 2**31)).all():
        raise FormatError(f"{what} must be whole numbers")
    return values.astype(np.int32)


class EpisodeResolver:
    """For one sequence of steps. Each mask has a flag per row, set where an episode ends."""

    def __init__(
        self, arrays: Arrays, roles: Roles, origin: Origin, is_episode: bool, is_ours: bool
    ) -> None:
        """`is_episode` is the format's word that the sequence is one episode."""
        self._arrays, self._roles, self._origin = arrays, roles, origin
        self._is_episode, self._is_ours = is_episode, is_ours
        self._rows = arrays[roles.of(*ACTIONS)[0]].shape[0]
        self._changes = Changes(arrays, roles, self._rows)

    def spans(self) -> list[Span]:
        listed_by, listed = self._listed()
        flags = {
            kind: self._flags(kind, listed) for kind in (*_ENDING_FLAGS, "success", "final_row")
        }
        is_final = flags.pop("final_row")
        for flagged in flags.values():  # It may stand at the last step, or in the row after it.
            moves = flagged & ~is_final & np.append(is_final[1:], False)
            flagged[:] = (flagged & ~moves) | np.roll(moves, 1)
        is_flagged = np.logical_or.reduce([is_final, *(flags[kind] for kind in _ENDING_FLAGS)])
        is_reset, is_cut, is_stale = np.zeros((3, self._rows), bool)
        stop = self._rows
        if listed is not None:
            self._require_no_flag_inside(is_flagged, listed, listed_by)
        is_last = is_flagged.copy() if listed is None else listed
        if not self._is_ours:
            if listed is None:
                stop = self._rows_before_padding(is_flagged)
                self._find_reset_steps(is_last, is_final, flags)
            is_reset, is_cut = self._resets_and_gaps(is_last, stop, listed_by)
            is_stale = self._stale_next(is_last & is_flagged & ~is_final)
        is_last = (is_last | is_reset | is_cut)[:stop]
        is_last[-1] = True

        has_flags, spans, start = bool(self._roles.of("terminated", "done")), [], 0
        lasts = np.flatnonzero(is_last)
        for last, mark in zip(lasts.tolist(), self._marks(lasts), strict=True):
            terminated, truncated, done, _, success = (bool(each[last]) for each in flags.values())
            ending = Ending.UNFINISHED
            if terminated or success or (done and not truncated):
                ending = Ending.TERMINATED
            elif truncated or (has_flags and (is_reset[last] or self._roles.of("splits"))):
                # The flags tell of the task's endings, and not of this one.
                ending = Ending.TRUNCATED
            end = last + 1 - int(is_final[last])
            has_final_row, has_gap, has_stale_next = (
                bool(each[last]) for each in (is_final, is_cut, is_stale)
            )
            if end > start:
                spans.append(Span(start, end, ending, has_final_row, has_gap, has_stale_next, mark))
            else:
                self._origin.warn("an episode that has an observation and no step is left out")
            start = last + 1
        return spans

    def _values(self, name: str) -> Array:
        return values_of(self._arrays[name]).ravel()

    def _marks(self, lasts: Array) -> list[Mark]:
        """From one value for each episode, or from one that is not 0 in any of its rows."""
        if not (name := self._roles.one("mark")):
            return [Mark.NONE] * len(lasts)
        values = np.nan_to_num(self._values(name).astype(float))
        if len(values) not in (self._rows, len(lasts)) or not np.isin(values, list(Mark)).all():
            raise FormatError(
                f"{name} must hold 1 (good), -1 (bad) or 0 for each step or each episode; correct "
                f"it, or pass --role {name}=ignore"
            )
        if len(values) > len(lasts):
            values, firsts = values[: lasts[-1] + 1], np.append(0, lasts[:-1] + 1)
            low, high = (each.reduceat(values, firsts) for each in (np.minimum, np.maximum))
            if len(both := np.flatnonzero((low < 0) & (high > 0))):
                raise FormatError(f"{name} calls episode {both[0]} both good and bad; keep one")
            values = np.sign(low + high)
        return [Mark(int(value)) for value in values]

    def _listed(self) -> tuple[str, Array | None]:
        """What lists the episodes, and their last rows."""
        lists = {"the format": np.array([self._rows])} if self._is_episode else {}
        for name in self._roles.of("ends", "lengths", "starts", "splits", "episode"):
            lists[name] = self._ends_in(name, self._roles.by_array[name].kind)
        if not lists:
            return "", None
        (first, ends), *others = lists.items()
        for name, other in others:
            if not np.array_equal(ends, other):
                raise FormatError(
                    f"{first} and {name} disagree on where episodes end; leave the wrong one out, "
                    f"as in --role {name}=ignore"
                )
        is_last = np.zeros(self._rows, bool)
        is_last[ends - 1] = True
        return first, is_last

    def _ends_in(self, name: str, kind: str) -> Array:
        values, rows = self._values(name), self._rows
        if kind == "episode":
            return np.append(np.flatnonzero(values[1:] != values[:-1]) + 1, rows)
        are_flags = len(values) == rows and np.isin(values, (0, 1)).all()
        are_flags &= values.dtype == bool or not np.array_equal(values, np.arange(rows))
        if are_flags and kind in ("starts", "ends"):
            is_last = np.roll(values != 0, -(kind == "starts"))
            return np.append(np.flatnonzero(is_last[:-1]) + 1, rows)
        numbers = whole_numbers(values, name).astype(np.int64)
        ends, meaning = {
            "ends": (numbers, "the row after each episode, rising from above 0 to"),
            "lengths": (np.cumsum(numbers), "lengths above 0 that add up to"),
            "starts": (
                np.append(numbers[1:], rows),
                "each episode's first row, rising from 0 to below",
            ),
            "splits": (np.append(numbers, rows), "the rows that split episodes, rising to below"),
        }[kind]
        is_whole = ends.size and ends[-1] == rows and (np.diff(ends, prepend=0) > 0).all()
        if not is_whole or (kind == "starts" and numbers[:1].tolist() != [0]):
            shown = np.array2string(numbers, threshold=6, separator=", ")
            raise FormatError(f"{name} must hold {meaning} the {rows:,} actions, but it is {shown}")
        return ends

    def _flags(self, kind: str, listed: Array | None) -> Array:
        flags = np.zeros(self._rows, bool)
        lasts = [self._rows - 1] if listed is None else np.flatnonzero(listed)
        for name in self._roles.of(kind):
            values = self._values(name) != 0
            if len(values) == self._rows:
                flags |= values
            elif len(values) == len(lasts):
                flags[lasts] |= values
            else:
                raise FormatError(
                    f"'{name}' has {len(values):,} values, but there are {self._rows:,} actions"
                )
        return flags

    def _require_no_flag_inside(self, is_flagged: Array, listed: Array, listed_by: str) -> None:
        """A flag that stays set until the listed end marks a success that was held."""
        inside = np.flatnonzero(is_flagged & ~listed & ~np.append(is_flagged[1:], True))
        if not len(inside):
            return
        names = self._roles.of(*_ENDING_FLAGS, "final_row")
        name = next(each for each in names if self._flags_at(each, inside[0]))
        if self._is_episode and not self._changes.jumps(~is_flagged)[inside].any():
            self._origin.warn(
                f"{name} is set inside an episode, with no sign of a reset, and ends none"
            )
            return
        raise FormatError(
            f"{name} is set in row {inside[0]:,}, where {listed_by} has no episode end; pass "
            f"--role {name}=success if it only marks a success{self._or_ignore(listed_by)}"
        )

    def _flags_at(self, name: str, row: int) -> bool:
        values = self._values(name)
        return len(values) == self._rows and bool(values[max(row - 1, 0) : row + 1].any())

    def _or_ignore(self, listed_by: str) -> str:
        return "" if self._is_episode else f", or --role {listed_by}=ignore if that is wrong"

    def _resets_and_gaps(self, is_last: Array, stop: int, listed_by: str) -> tuple[Array, Array]:
        """Those that `is_last` lacks."""
        is_open = ~is_last & (np.arange(self._rows) < stop - 1)
        resets = {name: self._changes.breaks() for name in self._roles.of("next")[:1]}
        is_cut = np.zeros(self._rows, bool)
        for name in self._roles.of(*_GAPS):
            values = self._values(name).astype(np.float64)
            changes = np.diff(values, append=values[-1])
            resets[name] = changes < 0
            if len(forward := changes[is_open & (changes > 0)]):
                usual = np.quantile(forward, 0.5, method="lower")
                gaps = is_open & (changes > _GAPS[self._roles.by_array[name].kind] * usual)
                if (gaps & ~is_cut).any():
                    self._origin.warn(f"{name} has gaps, at which episodes are cut")
                is_cut |= gaps
        is_reset = np.zeros(self._rows, bool)
        for name, shown in resets.items():
            if len(rows := np.flatnonzero(shown & is_open & ~is_cut)) and listed_by:
                raise FormatError(
                    f"{name} shows a reset after row {rows[0]:,}, where {listed_by} has no episode "
                    f"end; pass --role {name}=ignore if it misleads{self._or_ignore(listed_by)}"
                )
            if len(rows):
                self._origin.warn(f"{name} shows resets that no flag marks, and episodes end there")
            is_reset[rows] = True
        return is_reset, is_cut

    def _rows_before_padding(self, is_flagged: Array) -> int:
        """A buffer that was not filled, or a padded episode, ends in rows of zeros."""
        is_blank = ~is_flagged
        for name in self._roles.of(*ACTIONS, "reward"):
            is_blank &= ~values_of(self._arrays[name]).reshape(self._rows, -1).any(axis=1)
        if not is_blank[-1]:
            return self._rows
        are_zeros = self._changes.are_zeros()
        stop = int(np.flatnonzero(~(is_blank & are_zeros)).max(initial=-1)) + 1
        is_tail = stop and (self._rows - stop > 1 or is_flagged[stop - 1])
        if not is_tail or stop == self._rows or are_zeros[:stop].mean() > _MAX_SHARE_OF_ZEROS:
            return self._rows
        self._origin.warn("rows of nothing but zeros at the end are padding, and are left out")
        return stop

    def _find_reset_steps(self, is_last: Array, is_final: Array, flags: dict[str, Array]) -> None:
        """By default, a Gymnasium vector environment spends the step after an ending on the reset.

        That row holds the final observation and an action that was ignored. Updates the arguments.
        """
        ends = np.flatnonzero(is_last[:-2] & ~is_last[1:-1])
        if not len(ends) or is_final.any():
            return
        jumps = self._changes.jumps(~is_last & ~np.roll(is_last, 1))
        are_unpaid = not any(
            self._values(name)[ends + 1].any() for name in self._roles.of("reward")
        )
        if jumps[ends].any() or jumps[ends + 1].mean() < 0.5 or not are_unpaid:
            return
        self._origin.warn(
            "the row after each ending only resets the environment, so it gives the final "
            "observation and is no step"
        )
        ends = np.flatnonzero(is_last[:-1])
        is_final[ends + 1] = True
        for flagged in (is_last, *flags.values()):
            moved = ends[flagged[ends]]
            flagged[moved], flagged[moved + 1] = False, True

    def _stale_next(self, is_ending: Array) -> Array:
        """A vector environment may give the next episode's first observation as the next one."""
        if not (self._roles.of("next") and is_ending[:-1].any()):
            return np.zeros(self._rows, bool)
        return is_ending & ~self._changes.breaks() & self._changes.jumps(~is_ending)
