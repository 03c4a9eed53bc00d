"""What a format's reader gives, and what it is told."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from demotools.data.dataset import native_bounds, read_description
from demotools.episode import Description
from demotools.errors import DemotoolsError
from demotools.format.limits import FormatError
from demotools.spec import ActionSpec, Array, ObservationSpec

logger = logging.getLogger(__name__)

# By name. Each has a shape and a dtype, and can be sliced by rows, or else is `Unreadable`.
Arrays = dict[str, Any]
Decoder = Callable[[Array], Array]


class Unreadable(NamedTuple):
    """An array that cannot be read, which matters only if it has a role."""

    reason: str


class Role(NamedTuple):
    kind: str  # One of `roles.KINDS`.
    name: str = ""  # A sensor's name; for next and final, the sensor's array; for ignore, why.
    is_given: bool = False  # By the user.


class StatedSensor(NamedTuple):
    spec: ObservationSpec
    decode: Decoder


class Origin:
    """A source, as messages name it."""

    def __init__(self, label: Path | str, kind: str) -> None:
        self.label, self._kind, self._warnings = label, kind, set[str]()

    def warn(self, message: str) -> None:
        """Each message is given once."""
        if message not in self._warnings:
            self._warnings.add(message)
            logger.warning(f"{self.label}: {message}.")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn whatever a damaged or foreign file makes a back end raise into one message."""
        try:
            yield
        except DemotoolsError:
            raise
        except (
            FormatError,
            OSError,
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            ArithmeticError,
            RuntimeError,
        ) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise DemotoolsError(
                f"{self.label} cannot be read as {self._kind}: {cause.rstrip('.')}. "
                "docs/datasets.md describes the layout that is expected."
            ) from error


@dataclass(frozen=True)
class ReadOptions:
    origin: Origin
    scratch: Path  # An empty folder beside the output, which is removed afterwards.
    roles: Mapping[str, str]  # The user's, for a reader that parses only the arrays with one.
    has_env: bool = False
    split: str | None = None


@dataclass
class Listing:
    parts: Callable[[], Iterable[Arrays]]  # One, or one for each file or stored episode.
    behavior: str
    provenance: dict[str, Any] = field(default_factory=dict)
    parts_are_episodes: bool = False
    sensor_prefix: str | None = None  # Arrays under it that have no other role are sensors.
    # Where the format itself says what a name alone would not:
    roles: dict[str, Role] = field(default_factory=dict)
    sensors: dict[str, StatedSensor] = field(default_factory=dict)  # By array: all, in order.
    actions: ActionSpec | None = None
    states_units: bool = False
    bounds: Array | None = None  # With `states_units`, those of the stored continuous actions.
    is_ours: bool = False
    missing_shares: dict[str, float] = field(default_factory=dict)  # Of arrays' chunks.

    @staticmethod
    def of_ours(
        parts: Callable[[], Iterable[Arrays]],
        description: str,
        arrays_of: Callable[[Description], list[tuple[str, str | None]]],
        decode: Decoder,
    ) -> "Listing":
        """For a file that `convert` wrote, from its description's JSON.

        `arrays_of` names each sensor's array, and that of its next or final rows if there is one.
        """
        about, is_native = read_description(description)
        listing = Listing(parts, about.behavior, about.provenance, is_ours=True, states_units=True)
        listing.actions = about.spec.action_spec
        listing.bounds = native_bounds(about) if is_native else None
        for spec, (array, later) in zip(
            about.spec.observation_specs, arrays_of(about), strict=True
        ):
            listing.sensors[array] = StatedSensor(spec, decode)
            if later:
                listing.roles[later] = Role("next" if later.startswith("next") else "final", array)
        return listing
