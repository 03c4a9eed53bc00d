"""Arrays of actions, from the environment's units and numbering into a recording's."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from demotools.data.importing.environment import MISFIT_REMEDY, Units
from demotools.data.importing.episodes import Span, whole_numbers
from demotools.data.importing.lazy_rows import values_of
from demotools.data.importing.listing import Arrays, Listing, Origin
from demotools.data.importing.roles import ACTIONS, Roles
from demotools.errors import DemotoolsError
from demotools.format.limits import FormatError
from demotools.format.specs import checked_action_spec
from demotools.spec import ActionBuffers, Array


class ActionReader:
    """`spec` describes the actions, and `bounds` are those that it scales from, if any."""

    def __init__(
        self,
        sequences: Callable[[], Iterable[Arrays]],
        roles: Roles,
        listing: Listing,
        units: Units,
        origin: Origin,
    ) -> None:
        self._roles, self._origin, self._units = roles, origin, units
        sample = next(iter(sequences()))
        self._names, is_continuous = _columns(sample, roles)
        widths = [math.prod(sample[name].shape[1:]) for name in self._names]
        size = sum(width for width, flag in zip(widths, is_continuous, strict=True) if flag)
        is_given = any(roles.by_array[name].is_given for name in self._names)
        stated = None if is_given else listing.actions
        self._from_env = units.env is not None and stated is None
        if self._from_env and units.env:
            # A lone array's type does not tell the kind: keys may be floats, and torques whole.
            stated = units.env.spec.action_spec
            is_one_kind = len(set(is_continuous)) == 1
            has_same_size = sum(widths) == stated.continuous_size + stated.discrete_size
            if not (has_same_size and (is_one_kind or size == stated.continuous_size)):
                raise DemotoolsError(
                    f"{origin.label} does not fit the environment: it has {size} continuous and "
                    f"{sum(widths) - size} discrete actions, and {units.env.behavior} has "
                    f"{stated.describe()}. {MISFIT_REMEDY}"
                )
        self.spec = stated or checked_action_spec(
            size, self._branches(sequences, size, sum(widths) - size)
        )
        self._is_stated = listing.states_units and not is_given
        size = self.spec.continuous_size
        self.bounds = listing.bounds if self._is_stated else units.bounds_of(size, origin.label)
        self._outside = self._total = 0

    def _joined(self, arrays: Arrays) -> Array:
        parts = [values_of(arrays[name]) for name in self._names]
        if len({len(part) for part in parts}) > 1:
            raise FormatError(f"{' and '.join(self._names)} differ in their number of rows")
        return np.hstack(
            [part.reshape(len(part), math.prod(part.shape[1:])) for part in parts], dtype=np.float64
        )

    def _branches(
        self, sequences: Callable[[], Iterable[Arrays]], size: int, count: int
    ) -> tuple[int, ...]:
        if not count:
            return ()
        highest, mask = np.zeros(count, np.int64), self._roles.mask
        for arrays in sequences():
            choices = whole_numbers(self._joined(arrays)[:, size:], "discrete actions")
            if choices.min() < 0:
                raise FormatError(
                    f"{self._names[-1]} has the whole number {choices.min()}, so it is unclear "
                    f"what its choices are; pass --env, or --role {self._names[-1]}=continuous"
                )
            highest = np.maximum(highest, choices.max(axis=0))
            width = math.prod(arrays[mask].shape[1:]) if mask else 0
        if count == 1 and width > highest[0]:
            return (width,)
        if width != (highest + 1).sum():
            self._origin.warn(
                "it does not say how many choices its discrete actions have, so the highest that "
                f"were made are taken as the last: {(highest + 1).tolist()}. Pass --env to take "
                "them from the environment"
            )
        return tuple((highest + 1).tolist())

    def read(self, arrays: Arrays, spans: list[Span]) -> list[ActionBuffers]:
        joined, size = self._joined(arrays), self.spec.continuous_size
        if joined.shape[1] != size + self.spec.discrete_size:
            raise FormatError(
                f"an episode has {joined.shape[1]} actions, and not {self.spec.describe()}"
            )
        parts = (joined[span.start : span.stop] for span in spans)
        return [
            ActionBuffers(self._scaled(part[:, :size]), self._choices(part[:, size:]))
            for part in parts
        ]

    def _scaled(self, values: Array) -> Array:
        low, high = np.array([[-1.0, 1.0]]).T if self.bounds is None else self.bounds.T
        if not self._is_stated:
            rounded = values.astype(np.float32)  # As the actions may have been.
            is_inside = (low.astype(np.float32) <= rounded) & (rounded <= high.astype(np.float32))
            self._outside += int(np.count_nonzero(~is_inside))
            self._total += values.size
        radius = high / 2 - low / 2
        return ((values - (low / 2 + high / 2)) / np.where(radius > 0, radius, 1)).astype(
            np.float32
        )

    def _choices(self, native: Array) -> Array:
        starts, sizes = self.spec.first_choices, self.spec.discrete_branches
        choices = native - starts
        if self._from_env and self._units.env:
            is_valid = (choices == choices.round()) & (choices >= 0) & (choices < sizes)
            for step, branch in np.argwhere(~is_valid)[:1]:
                raise DemotoolsError(
                    f"{self._origin.label} does not fit the environment: it holds the discrete "
                    "action "
                    f"{native[step, branch]:g}, and {self._units.env.behavior} takes the whole "
                    "numbers "
                    f"{starts[branch]} to {starts[branch] + sizes[branch] - 1} there. Correct the "
                    "data, or name the environment that it was recorded in."
                )
        return whole_numbers(choices, "discrete actions")

    def masks(self, arrays: Arrays, name: str, rows: int) -> Array:
        """A row for each step, or for each observation."""
        flags = values_of(arrays[name])
        flags = flags.reshape(len(flags), math.prod(flags.shape[1:]))
        sizes = self.spec.discrete_branches
        if set(sizes) == {2} and flags.shape[1] == len(sizes):  # MultiBinary: 0 and 1 force a bit.
            return np.stack([flags != 1, flags != 0], axis=2).reshape(len(flags), -1)
        if flags.shape[1] != self.spec.mask_size or len(flags) < rows:
            raise FormatError(
                f"'{name}' has the shape {flags.shape}, and is no mask of {self.spec.describe()} "
                f"for {rows:,} steps; pass --env to tell the branches, or --role {name}=ignore"
            )
        return flags != 0

    def warn_of_outside(self) -> None:
        """Once all episodes are read."""
        advice = (
            "[-1, 1], the range of a recording's actions, so a clone cannot repeat them. Pass "
            "--env ENV or --action-bounds LOW,HIGH to scale them"
            if self.bounds is None
            else "the action bounds, so they are outside [-1, 1] after scaling. Check that the "
            "bounds are the data's own"
        )
        if self._outside:
            count = f"{self._outside:,} of {self._total:,}"
            self._origin.warn(f"{count} continuous action values are outside {advice}")


def _columns(sample: Arrays, roles: Roles) -> tuple[list[str], list[bool]]:
    """The arrays of actions, continuous ones first, and whether each is continuous."""

    def is_continuous(name: str) -> bool:
        kind = roles.by_array[name].kind
        return kind == "continuous" or (kind == "action" and sample[name].dtype.kind == "f")

    for name in roles.of("action"):
        typed = roles.one("continuous" if is_continuous(name) else "discrete")
        if typed and not roles.by_array[name].is_given:
            roles.leave_out(name, f"{typed} is read in its place")
    names = sorted(roles.of(*ACTIONS), key=is_continuous, reverse=True)
    return names, list(map(is_continuous, names))
