"""The base of all settings, and the kinds of value that people type."""

from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PrivateAttr, model_validator

from demotools.config.messages import problem, suggestion, unknown_key

_OPTIONAL_SECTIONS = (
    "memory",
    "self_play",
    "behavioral_cloning",
    "demo_replay",
    "encoder",
    "action_head",
)


class Settings(BaseModel):
    """A section of the config. An empty section means its defaults."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    # ML-Agents skips unknown keys in some sections. Real configs rely on that, so we only warn.
    skips_unknown_keys: ClassVar[bool] = False

    _remarks: dict[str, str] = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _check_keys(cls, data: Any, validate: Callable[[Any], Self]) -> Self:
        if data is not None and not isinstance(data, dict):
            return validate(data)
        data = cls.modernize(dict(data or {}))
        remarks = {}
        for key in [key for key in data if key not in cls.model_fields]:
            if not cls.skips_unknown_keys:
                raise unknown_key(key, cls.model_fields)
            remarks[key] = f"unknown key, skipped. {suggestion(key, cls.model_fields)}"
            del data[key]
        section = validate(data)
        for key, given in data.items():
            used = getattr(section, key)
            if type(used) is int and isinstance(given, float) and used != given:
                remarks[key] = f"{given} is cut to the whole number {used}."
        section._remarks = remarks
        return section

    def remarks(self, place: str = "") -> Iterator[str]:
        """What was skipped or rounded in this section and below."""
        yield from (f"{place}{key}: {text}" for key, text in self._remarks.items())
        for key, value in self:
            named = value if isinstance(value, dict) else {None: value}
            for name, section in named.items():
                if isinstance(section, Settings):
                    yield from section.remarks(f"{place}{key}." + (f"{name}." if name else ""))

    @classmethod
    def modernize(cls, data: dict[Any, Any]) -> dict[Any, Any]:
        """Rewrite old key names, and fill in defaults that depend on other keys."""
        return data


def renamed(data: dict[Any, Any], old: str, new: str) -> dict[Any, Any]:
    if old in data and data.get(new) is None:
        data[new] = data.pop(old)
    return data


def merged(under: dict[Any, Any], over: dict[Any, Any]) -> dict[Any, Any]:
    """Two sections of a config as one, in which `over` wins."""
    both = under | over
    for key, value in over.items():
        if not isinstance(low := under.get(key), dict):
            continue
        if value is None and key not in _OPTIONAL_SECTIONS:
            both[key] = low
        # An encoder or a head of another type has other options.
        elif isinstance(value, dict) and value.get("type", low.get("type")) == low.get("type"):
            both[key] = merged(low, value)
    return both


def _whole(value: Any) -> Any:
    """YAML reads `5e5` as text and `5.0e+5` as a float. Fractions are cut, as in ML-Agents."""
    try:
        return int(float(value)) if isinstance(value, str | float) else value
    except (ValueError, OverflowError):
        return value


def _forward_slashes(value: Any) -> Any:
    return str(value).replace("\\", "/") if isinstance(value, str | PurePath) else value


def _demo_path(value: Any) -> Any:
    paths = value if isinstance(value, list) else [value]
    if not paths or not all(isinstance(path, str | PurePath) and path for path in paths):
        raise problem("should be a .demo file, a folder of them, or a list of either.")
    return list(map(_forward_slashes, paths)) if paths is value else _forward_slashes(value)


def lower_case(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


Whole = Annotated[int, BeforeValidator(_whole)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_whole)]
PositiveCount = Annotated[int, Field(gt=0), BeforeValidator(_whole)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
PathText = Annotated[str, Field(min_length=1), BeforeValidator(_forward_slashes)]
DemoPath = Annotated[str | list[str], BeforeValidator(_demo_path)]
Schedule = Annotated[Literal["constant", "linear"], BeforeValidator(lower_case)]
