"""Validation errors, in words that name the place and the way out."""

import difflib
import reprlib
from collections.abc import Collection, Iterable

from pydantic import ValidationError
from pydantic_core import ErrorDetails, PydanticCustomError


def problem(text: str) -> PydanticCustomError:
    return PydanticCustomError("demotools", "{text}", {"text": text})


def nearest(word: object, known: Iterable[str], likeness: float = 0.6) -> str | None:
    matches = difflib.get_close_matches(str(word).lower()[:100], known, n=1, cutoff=likeness)
    return matches[0] if matches else None


def suggestion(word: object, known: Collection[str]) -> str:
    match = nearest(word, known)
    return f"Did you mean '{match}'?" if match else f"Valid here: {', '.join(known)}."


def unknown_key(key: object, known: Collection[str]) -> PydanticCustomError:
    context = {"key": str(key), "hint": suggestion(key, known)}
    return PydanticCustomError("unknown_key", "unknown key. {hint}", context)


def explain(error: ValidationError, homes: dict[str, list[str]]) -> list[str]:
    """One line per fault. `homes` lists the sections in which each known key is valid."""
    return [_explain(details, homes) for details in error.errors()]


def _explain(details: ErrorDetails, homes: dict[str, list[str]]) -> str:
    place, text = list(map(str, details["loc"])), details["msg"]
    if details["type"] == "unknown_key":
        place.append(key := details["ctx"]["key"])
        if key in homes:
            text = f"unknown key here. It belongs in {' or '.join(homes[key])}."
    elif details["type"] == "missing":
        text = "this key is required."
    elif details["type"] in ("model_type", "dict_type"):
        text = f"should be a section, not {reprlib.repr(details['input'])}. Check its indentation."
    elif details["type"] != "demotools":
        text = f"{text.removeprefix('Input ')}, not {reprlib.repr(details['input'])}."
    return f"{'.'.join(place)}: {text}" if place else text
