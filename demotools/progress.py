"""Progress bars, on stderr and only in a terminal."""

from typing import Any

from tqdm import tqdm


def progress_bar(label: str, total: int, unit: str, initial: int = 0) -> "tqdm[Any]":
    return tqdm(desc=label, total=total, unit=unit, initial=initial, disable=None, leave=False)
