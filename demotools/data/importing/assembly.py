"""From a reader's listing to episodes."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from demotools.data.dataset import Dataset
from demotools.data.importing import sensors as sensing
from demotools.data.importing.actions import ActionReader
from demotools.data.importing.axes import AXES, find_axes, sequences
from demotools.data.importing.environment import Units, in_env_order, warn_of_scaled_actions
from demotools.data.importing.episodes import EpisodeResolver, Span
from demotools.data.importing.lazy_rows import JoinedRows, LazyRows, values_of
from demotools.data.importing.listing import Arrays, Decoder, Listing, Origin, Unreadable
from demotools.data.importing.roles import (
    ACTIONS,
    IGNORE,
    SENSORS,
    Roles,
    given_roles,
    kind_by_name,
)
from demotools.episode import ActedBy, Description, Episode, SensorColumn, with_env_change
from demotools.errors import DemotoolsError
from demotools.format.limits import FormatError
from demotools.format.specs import check_sensors
from demotools.spec import Array, BehaviorSpec

# Evidence that a dataset may well lack, under names that may mean something else.
_OPTIONAL_EVIDENCE = ("episode", "copy", "step", "time", "success")
_IN_ALL_OR_NONE = ("mask", "reward", "group_reward", "terminated", "truncated", "done")


@dataclass(frozen=True)
class ImportOptions:
    """The user's. `convert` describes each."""

    units: Units = field(default_factory=Units)
    roles: Mapping[str, str] = field(default_factory=dict)
    sensors: Iterable[int | str] | None = None
    axes: str | None = None


class Import:
    """`dataset` has the episodes, and `arrays` says what became of each array."""

    def __init__(self, listing: Listing, origin: Origin, options: ImportOptions) -> None:
        if options.axes not in (None, *AXES):
            raise DemotoolsError(
                f"axes is one of {', '.join(map(repr, AXES))}, not '{options.axes}'."
            )
        self._listing, self._origin, units = listing, origin, options.units
        with origin.reading():
            self._first = first = next(iter(listing.parts()), {})
            self._roles = roles = Roles(
                first, listing, given_roles(first, options.roles, origin.label)
            )
            self._leave_out_text()
            env_names = units.env.spec.sensor_names if units.env else None
            groups = sensing.chosen_sensors(roles, options.sensors, env_names, origin.label)
            roles.require(ACTIONS)
            if not listing.is_ours:
                roles.require(SENSORS)
            self._leave_out_unfit_evidence()
            self._check_missing_chunks()
            self._pictures: list[str] = []
            usable = self._usable(first)
            seen = roles.of(*SENSORS, "next", "final")
            self._pictures = [name for name in seen if sensing.holds_picture_files(usable[name])]
            is_plain = listing.is_ours or listing.parts_are_episodes or bool(listing.sensors)
            self._axes = options.axes or (
                "step" if is_plain else find_axes(self._usable(first), roles)
            )
            if (sample := next(self._sequences(), None)) is None:
                raise DemotoolsError(f"There is no step in {origin.label}. Name another dataset.")
            if listing.sensor_prefix is not None and not listing.is_ours:
                sensing.require_no_future(sample, roles)
            self._sensors = sensing.describe_sensors(groups, sample, roles, listing, units.sensors)
            self._actions = ActionReader(self._sequences, roles, listing, units, origin)
            spec = BehaviorSpec(
                check_sensors(tuple(each.spec for each in self._sensors)), self._actions.spec
            )
            if (
                not spec.action_spec.mask_size
                and (mask := roles.one("mask"))
                and not listing.is_ours
            ):
                roles.leave_out(mask, "no action is discrete")
            self.dataset = self._described(spec, units, options.sensors is not None)
            self.arrays = [self._report(name, column) for name, column in first.items()]
        unread = [
            name + f" ({role.name})" * bool(role.name)
            for name, role in roles.by_array.items()
            if role.kind == IGNORE
            and not (role.is_given or role.name.startswith("not in --"))
            and name not in listing.roles
        ]
        if unread:
            origin.warn(f"these arrays are not read: {', '.join(unread)}. --role gives one a role")

    def _leave_out_text(self) -> None:
        for name, column in self._first.items():
            role = self._roles.by_array[name]
            if isinstance(column, Unreadable):
                if role.kind == IGNORE or (role.kind in _OPTIONAL_EVIDENCE and not role.is_given):
                    self._roles.leave_out(name, column.reason)
            elif role.kind in ("sensor", "step", "time") and not _holds_numbers(column):
                self._roles.leave_out(name, "no numbers")

    def _leave_out_unfit_evidence(self) -> None:
        roles, first = self._roles, self._first
        if isinstance(actions := first[roles.of(*ACTIONS)[0]], Unreadable):
            return
        for name in roles.of(*_OPTIONAL_EVIDENCE):
            shape = () if isinstance(first[name], Unreadable) else first[name].shape
            has_one_per_step = math.prod(shape) in (actions.shape[0], math.prod(actions.shape[:2]))
            is_fit = shape[:1] == actions.shape[:1] and has_one_per_step
            is_per_episode = roles.by_array[name].kind == "success" and math.prod(shape) == 1
            if not (is_fit or is_per_episode or roles.by_array[name].is_given):
                roles.leave_out(name, "not one for each step")
        for name in roles.of("splits"):  # Only in imitation's layout, with a flag for each episode.
            sizes = [
                math.prod(getattr(first[each], "shape", ()))
                for each in (name, *roles.of("terminated"))
            ]
            if sizes[0] + 1 not in sizes[1:] and not roles.by_array[name].is_given:
                roles.leave_out(name, "")

    def _check_missing_chunks(self) -> None:
        """A store may leave out a chunk of zeros, but hardly amid the others of a sensor."""
        for name, share in self._listing.missing_shares.items():
            role = self._roles.by_array[name]
            if not share or role.kind == IGNORE or role.is_given:
                continue
            if self._listing.is_ours or (share < 1 and role.kind in (*SENSORS, *ACTIONS, "next")):
                raise FormatError(
                    f"{share:.0%} of the chunks of {name} are missing; copy it again, or if they "
                    f"hold only zeros, pass --role {name}={role.kind}"
                )
            if role.kind in (*SENSORS, *ACTIONS, "next", "reward"):
                self._origin.warn(
                    f"{name} lacks chunks, which read as zeros. That is right if they held only "
                    "zeros; otherwise copy it again"
                )

    def _usable(self, part: Arrays) -> Arrays:
        """The arrays that have a role."""
        usable = {}
        for name in part.keys() - self._roles.by_array.keys():
            if kind_by_name(name) in _IN_ALL_OR_NONE:
                raise FormatError(f"only some of its episodes have {name}; add it to the first one")
        for name, role in self._roles.by_array.items():
            if role.kind == IGNORE:
                continue
            if name not in part:
                raise FormatError(
                    f"an episode lacks {name}; restore it, or pass --role {name}=ignore"
                )
            if isinstance(column := part[name], Unreadable):
                raise FormatError(f"{name} cannot be read ({column.reason})")
            column = column if column.shape else np.asarray(column[()]).reshape(1)
            usable[name] = sensing.decoded_pictures(column) if name in self._pictures else column
        return usable

    def _sequences(self) -> Iterator[Arrays]:
        for part in self._listing.parts():
            usable = self._usable(part)
            parts = (
                [usable]
                if self._listing.is_ours
                else sequences(usable, self._roles, self._axes, self._origin)
            )
            yield from (each for each in parts if each[self._roles.of(*ACTIONS)[0]].shape[0])

    def _described(self, spec: BehaviorSpec, units: Units, is_narrowed: bool) -> Dataset:
        listing, bounds = self._listing, self._actions.bounds
        provenance = (
            with_env_change(listing.provenance, "other sensors")
            if is_narrowed
            else listing.provenance
        )
        dataset = Dataset(Description(spec, listing.behavior, provenance), self._episodes())
        dataset = in_env_order(dataset, units, self._origin)
        about = dataset.description
        if listing.states_units:
            warn_of_scaled_actions(about, units, self._origin)
        elif units.env:  # What the source says of its frame rate and task still holds.
            kept = {key: value for key, value in provenance.items() if not key.startswith("env")}
            about = replace(units.env, provenance=kept | units.env.provenance)
        if bounds is not None and (bounds.size or not listing.is_ours):
            about = replace(about, provenance=about.provenance | {"action_bounds": bounds.tolist()})
        return replace(dataset, description=about)

    def _report(self, name: str, column: Any) -> dict[str, Any]:
        kind, detail, _ = self._roles.by_array[name]
        for index, sensor in enumerate(self._sensors):
            if name in sensor.arrays:
                detail = f"{index}: {sensor.spec.describe(with_name=True)}"
                kind, detail = (
                    "sensor",
                    detail + ", and the action mask" * (name == self._roles.mask),
                )
        if kind in ACTIONS and len(self._roles.of(*ACTIONS)) == 1:
            detail = self._actions.spec.describe()
        if kind in ACTIONS and self._axes != "step":
            detail += f", with the axes {self._axes}"
        shape = None if kind == IGNORE else list(column.shape)
        return {"name": name, "shape": shape, "role": kind, "detail": detail}

    def _episodes(self) -> Iterator[Episode]:
        listing = self._listing
        with self._origin.reading():
            for arrays in self._sequences():
                resolver = EpisodeResolver(
                    arrays, self._roles, self._origin, listing.parts_are_episodes, listing.is_ours
                )
                yield from self._episodes_of(arrays, resolver.spans())
        self._actions.warn_of_outside()

    def _episodes_of(self, arrays: Arrays, spans: list[Span]) -> Iterator[Episode]:
        roles, width = self._roles, self._actions.spec.mask_size
        rows = arrays[roles.of(*ACTIONS)[0]].shape[0]
        rewards, group_rewards = (
            _per_step(arrays, roles.one(kind), rows) for kind in ("reward", "group_reward")
        )
        acted_by = _per_step(arrays, roles.one("acted_by"), rows)
        if not np.isin(acted_by, list(ActedBy)).all():
            raise FormatError(
                f"{roles.one('acted_by')} holds other values than 0 to {max(ActedBy)}; leave it "
                f"out with --role {roles.one('acted_by')}=ignore"
            )
        mask = roles.mask if width else None
        masks = (
            self._actions.masks(arrays, mask, rows)
            if mask
            else np.broadcast_to(True, (rows, width))
        )
        # How many final observations lie before each episode, in an array that holds them.
        offsets = np.cumsum([0, *(not span.is_cut for span in spans)]).tolist()
        for index, (span, actions) in enumerate(
            zip(spans, self._actions.read(arrays, spans), strict=True)
        ):
            place = _Place(span, rows, offsets[index], offsets[-1])
            observations = []
            for sensor in self._sensors:
                pairs = zip(sensor.arrays, sensor.decoders, strict=True)
                parts = [self._observations(arrays, name, decode, place) for name, decode in pairs]
                observations.append(parts[0] if len(parts) == 1 else JoinedRows(parts))
                if (shape := observations[-1].shape[1:]) != sensor.spec.shape:
                    raise FormatError(
                        f"in an episode, {sensor.arrays[0]} has the shape {shape}, not "
                        f"{sensor.spec.shape}"
                    )
            steps, shift = slice(span.start, span.stop), place.shift(len(masks), mask or "")
            allowed = masks[span.start + shift : span.stop + shift]
            yield Episode(
                tuple(observations),
                actions,
                rewards[steps],
                allowed,
                span.ending,
                group_rewards[steps],
                span.mark,
                acted_by[steps].astype(np.uint8),
            )

    def _observations(
        self, arrays: Arrays, name: str, decode: Decoder, place: "_Place"
    ) -> SensorColumn:
        column, span = arrays[name], place.span
        count = column.shape[0]
        shift = place.shift(count, name)
        steps = range(span.start + shift, span.stop + shift)
        is_followed = count - place.rows == place.finals or (
            count > place.rows and span.stop == place.rows
        )
        if span.has_final_row or (is_followed and not span.is_cut):
            return LazyRows(column, range(steps.start, steps.stop + 1), decode, origin=self._origin)
        source, row = column, steps.stop - 1
        if (later := self._roles.later_rows("final", name)) and not span.is_cut:
            source = arrays[later]
            if source.shape[0] not in (place.finals, place.rows):
                raise FormatError(
                    f"{later} has {source.shape[0]:,} rows for {place.finals:,} episodes"
                )
            row = place.offset if source.shape[0] == place.finals else span.stop - 1
        elif (later := self._roles.later_rows("next", name)) and not span.has_stale_next:
            source, row = arrays[later], span.stop - 1
        else:
            self._origin.warn(
                "it lacks the observation after an episode's last action, so the one before it is "
                "repeated. Cloning never uses it"
            )
        final = np.asarray(source[row : row + 1]).reshape(1, *column.shape[1:]).astype(column.dtype)
        return LazyRows(column, steps, decode, final, self._origin)


@dataclass(frozen=True)
class _Place:
    """Where an episode lies in arrays that have a row per step, and maybe final rows too."""

    span: Span
    rows: int  # Of the actions.
    offset: int
    finals: int

    def shift(self, count: int, name: str) -> int:
        """What to add to a step's row, in an array of `count` rows."""
        if count - self.rows not in (0, 1, self.finals):
            raise FormatError(f"'{name}' has {count:,} rows, but there are {self.rows:,} actions")
        return self.offset if count - self.rows == self.finals else 0


def _holds_numbers(column: Any) -> bool:
    if isinstance(column, LazyRows):  # A reader has decoded it.
        return True
    return column.dtype.kind in "biuf" or sensing.holds_picture_files(column)


def _per_step(arrays: Arrays, name: str | None, rows: int) -> Array:
    values = (
        values_of(arrays[name]).astype(np.float32).ravel() if name else np.zeros(rows, np.float32)
    )
    if len(values) != rows:
        raise FormatError(
            f"the shape of {name} is {arrays[name or ''].shape}, but there are {rows:,} actions"
        )
    return values
