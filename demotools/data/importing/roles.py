"""What each array holds: from the user, the format, or else the array's name."""

import re
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase

from demotools.data.importing.listing import Listing, Role
from demotools.errors import DemotoolsError
from demotools.format.limits import FormatError

SENSORS = ("sensor", "vector", "camera", "pixels")
ACTIONS = ("action", "continuous", "discrete")
IGNORE = "ignore"
_NAMES = {
    "action": "actions?|acts?",
    "continuous": "continuous(_actions?)?",
    "discrete": "discrete(_actions?)?",
    "mask": "action_masks?|allowed(_choices)?|(avail|available)_actions",
    "reward": "rewards?|rews?",
    "group_reward": "group_rewards?",
    "terminated": "terminateds?|terminations?|terminals?|is_terminal",
    "truncated": "truncateds?|truncations?|timeouts?|(time_?limit)_truncated",
    "done": "dones?",
    "success": "(is_)?success",
    "cut": "unfinished",
    "mark": "episode_marks?",
    "acted_by": "acted_by",
    "final_row": "is_last",
    "starts": "episode_starts?|is_first",
    "ends": "episode_ends?",
    "lengths": "(episode|ep|traj|trajectory)_(lengths?|lens)",
    "splits": "indices",
    "episode": "episode(_(ids?|idx|index))?",
    "copy": "(env|agent)_(ids?|idx|index)",
    "step": "steps?|frame_index|time_?steps?",
    "time": "times?|time_?stamps?",
}
KINDS = (*SENSORS, "next", "final", *_NAMES, IGNORE)
_OUTCOMES = ("reward", "group_reward", "terminated", "truncated", "done", "success")
_ONLY_ONE = ("mask", "reward", "group_reward", "episode", "copy", "mark", "acted_by", *ACTIONS)

_OBSERVATION = re.compile(r"obs|observations?")
_CONTAINER = re.compile(r"(?:data/)?(?:obs|observations?)[/.](.+)", re.IGNORECASE)
_LATER = {"next": "next", "tp1": "next", "new": "next", "final": "final", "terminal": "final"}
_EARLIER = {"prev", "previous", "last", "old", "past"}
# A policy could not know these when it acts, so they are sensors only if the format says so.
_NOT_YET_KNOWN = re.compile(
    "next|future|final|tp1|acts?|actions?|rewards?|returns?|rtg|advantages?"
)


def words_of(array: str) -> list[str]:
    words = re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", array).lower())
    words = ["next", "obs"] if words[-1:] == ["obs2"] else words
    return words[1:] if array.startswith(("data/", "meta/")) else words


def is_earlier(array: str) -> bool:
    return not _EARLIER.isdisjoint(words_of(array))


def is_mask(array: str) -> bool:
    return bool(re.search("(^|_)action_masks?$", "_".join(words_of(array))))


def kind_by_name(array: str) -> str | None:
    """For arrays other than sensors and their next and final rows."""
    words = words_of(array)
    if words[:1] in (["info"], ["infos"]):
        kind = _kind_of(words[1:])
        return kind if kind in ("mask", "group_reward", "truncated") else None
    if words[:1] == ["next"]:
        return kind if (kind := _kind_of(words[1:])) in _OUTCOMES else None
    return _kind_of(words)


def _kind_of(words: list[str]) -> str | None:
    return next((k for k, names in _NAMES.items() if re.fullmatch(names, "_".join(words))), None)


def given_roles(
    arrays: Collection[str], given: Mapping[str, str], label: object
) -> dict[str, Role]:
    """The user's, in their order, from such as {"images/*": "sensor", "q": "sensor:arm"}."""
    roles: dict[str, Role] = {}
    for pattern, text in given.items():
        kind, _, name = str(text).partition(":")
        if (kind := kind.strip().lower()) not in KINDS:
            raise DemotoolsError(f"'{kind}' is no role. Use one of {', '.join(KINDS)}.")
        matches = [each for each in arrays if each == pattern] or [
            each for each in arrays if fnmatchcase(each.lower(), pattern.lower())
        ]
        if not matches:
            raise DemotoolsError(f"{label} has no array '{pattern}'. It has: {_listed(arrays)}.")
        roles |= dict.fromkeys(matches, Role(kind, name.strip(), is_given=True))
    return roles


class Roles:
    """`by_array` has a role for each array, with sensors and actions in their order."""

    def __init__(self, arrays: Collection[str], listing: Listing, given: dict[str, Role]) -> None:
        stated = {array: Role("sensor", each.spec.name) for array, each in listing.sensors.items()}
        found = stated | {
            a: role for a, role in listing.roles.items() if a in arrays or a in stated
        }
        self._stated, self.given_order = set(stated), list(given)
        taken = {role.kind for role in given.values()}
        taken |= set(ACTIONS) if taken.intersection(ACTIONS) else set()
        for array in arrays:
            if (
                array not in found
                and not _CONTAINER.fullmatch(array)
                and (kind := kind_by_name(array))
            ):
                found[array] = Role(kind)
        for array, role in found.items():
            if role.kind in taken.intersection(_ONLY_ONE):
                found[array] = Role(IGNORE, "another has its role")
        if not (listing.sensors or listing.is_ours):
            found |= _sensors([a for a in arrays if a not in found], listing.sensor_prefix, given)
        # What the user has only renamed keeps its place.
        self.by_array = {
            a: r for a, r in found.items() if a not in given or r.kind in SENSORS
        } | given
        self._add_action_parts(arrays)
        self._link_later_rows(arrays)
        self.by_array |= {array: Role(IGNORE) for array in arrays if array not in self.by_array}
        self._settle_duplicates()

    def of(self, *kinds: str) -> list[str]:
        return [array for array, role in self.by_array.items() if role.kind in kinds]

    def one(self, kind: str) -> str | None:
        return next(iter(self.of(kind)), None)

    def sensor_name(self, array: str) -> str:
        role = self.by_array[array]
        return role.name or (_sensor_name(array) if role.is_given else "")

    def later_rows(self, kind: str, sensor: str) -> str | None:
        """The array with this sensor's "next" or "final" rows."""
        return next((array for array in self.of(kind) if self.by_array[array].name == sensor), None)

    @property
    def mask(self) -> str | None:
        """As in the recorder, an observation's `action_mask` is a sensor and a mask too."""
        return self.one("mask") or next(filter(is_mask, self.of(*SENSORS)), None)

    def leave_out(self, array: str, reason: str) -> None:
        for later in filter(None, (self.later_rows(kind, array) for kind in ("next", "final"))):
            self.by_array[later] = Role(IGNORE, reason, self.by_array[array].is_given)
        self.by_array[array] = Role(IGNORE, reason, self.by_array[array].is_given)

    def _add_action_parts(self, arrays: Collection[str]) -> None:
        """A Dict of actions is stored as `actions/steer`, or as `action.left_arm`."""
        if not self.of(*ACTIONS):
            parts = (
                a for a in arrays if re.match(r"(data/)?actions?[/.]", a) and a not in self.by_array
            )
            self.by_array |= dict.fromkeys(parts, Role("action", "part"))

    def _link_later_rows(self, arrays: Collection[str]) -> None:
        sensors = {
            key: a for a in self.of(*SENSORS) for key in _keys(words_of(a), self.sensor_name(a))
        }
        for array in arrays:
            role, words = self.by_array.get(array), words_of(array)
            marks = [word for word in words if word in _LATER]
            rest = [word for word in words if word not in _LATER]
            sensor = next((sensors[key] for key in _keys(rest) if key in sensors), None)
            if role and role.is_given and role.kind in ("next", "final"):
                self.by_array[array] = role._replace(
                    name=self._sensor_called(role.name, sensor, array)
                )
            elif marks and sensor not in (None, array) and not (role and self._is_settled(array)):
                self.by_array[array] = Role(_LATER[marks[0]], sensor or "")

    def _is_settled(self, array: str) -> bool:
        role = self.by_array[array]
        return (
            role.is_given
            or role.kind != "sensor"
            or not _CONTAINER.fullmatch(array)
            or array in self._stated
        )

    def _sensor_called(self, name: str, by_words: str | None, array: str) -> str:
        sensors = self.of(*SENSORS)
        named = [each for each in sensors if name in (each, self.sensor_name(each))] if name else []
        if found := named or (
            not name and ([by_words] if by_words else sensors[:1] * (len(sensors) == 1))
        ):
            return found[0]
        raise FormatError(
            f"it is unclear which sensor '{array}' follows; add one of {_listed(sensors)} to its "
            f"role, as in --role {array}={self.by_array[array].kind}:ARRAY"
        )

    def _settle_duplicates(self) -> None:
        bare = [a for a in self.of("sensor") if _is_bare(a) and not self.by_array[a].is_given]
        rivals = [bare] * (not self._stated) + [
            [a for a in self.of(kind) if kind not in ACTIONS or self.by_array[a] == Role(kind)]
            for kind in _ONLY_ONE
        ]
        for arrays in rivals:
            if len(arrays) > 1:
                raise FormatError(
                    f"{' and '.join(arrays)} could each hold the {self.by_array[arrays[0]].kind}; "
                    f"leave one out, as in --role {arrays[0]}=ignore"
                )

    def require(self, kinds: tuple[str, ...]) -> None:
        if not self.of(*kinds):
            raise FormatError(
                f"no array is called like {'an action' if kinds == ACTIONS else 'an observation'} "
                f"(it has: {_listed(self.by_array)}); name one with --role ARRAY={kinds[0]}"
            )


def _sensors(arrays: list[str], prefix: str | None, given: Collection[str]) -> dict[str, Role]:
    """Arrays that are called observations come first, and only without those, states."""

    def is_present(array: str) -> bool:
        words = words_of(array)
        return is_earlier(array) or not any(map(_NOT_YET_KNOWN.fullmatch, words))

    called = [
        a for a in arrays if _CONTAINER.fullmatch(a) or _is_bare(a) or _number_of(a) is not None
    ]
    if prefix is not None:
        chosen = [a for a in arrays if a in called or (a.startswith(prefix) and is_present(a))]
        later = {a for a in chosen if a not in called and not _LATER.keys().isdisjoint(words_of(a))}
        chosen = [a for a in chosen if a not in later or "new" in words_of(a)[1:]]
    else:
        like = re.compile(r"states?|(obs|observations?)_.+")
        others = [a for a in arrays if like.fullmatch("_".join(words_of(a))) and is_present(a)]
        chosen = called if any(a not in given for a in called) else [*called, *others]
    if all(_number_of(array) is not None for array in chosen):
        chosen.sort(key=lambda array: _number_of(array) or 0)
    return {array: Role("sensor", _sensor_name(array)) for array in chosen}


def _is_bare(array: str) -> bool:
    return bool(_OBSERVATION.fullmatch("_".join(words_of(array))))


def _number_of(array: str) -> int | None:
    return (
        int(found[1]) if (found := re.fullmatch(r"obs_(\d{1,8})", array, re.IGNORECASE)) else None
    )


def _sensor_name(array: str) -> str:
    inside = found[1] if (found := _CONTAINER.fullmatch(array)) else array.removeprefix("data/")
    return inside.replace("/", ".")


def _keys(words: list[str], name: str = "") -> Iterator[tuple[str, ...]]:
    """The forms in which the array of a sensor's next or final rows may name it."""
    yield tuple(words)
    if words and re.fullmatch("obs|observations?|states?", words[0]):
        yield ("obs", *(words[1:] or ["0"]))
    if name:
        yield tuple(words_of(name))


def _listed(arrays: Collection[str]) -> str:
    names = list(arrays)
    return (", ".join(names[:40]) or "none") + f" and {len(names) - 40:,} more" * (len(names) > 40)
