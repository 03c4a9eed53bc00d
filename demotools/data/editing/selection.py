"""New recordings from whole episodes of old ones: merge, select and split."""

import logging
import math
import re
import secrets
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from demotools.data.assessment.failures import originals
from demotools.data.editing.catalog import Catalog, Entry
from demotools.data.loading import Recordings
from demotools.episode import Ending, Mark
from demotools.errors import DemotoolsError
from demotools.files import StrPath
from demotools.format.demo_file import ActionLayout, Paths, as_paths

logger = logging.getLogger(__name__)

Indices = str | Iterable[int]

# Rewards are stored as float32, so ten rewards of 0.1 do not add up to exactly 1.
_RETURN_TOLERANCE = 1e-6


def merge(
    path: Recordings, output: StrPath, *, actions: ActionLayout | None = None, force: bool = False
) -> dict[str, Any]:
    """Write all episodes of the recordings to one file.

    Args:
        path: A .demo file, a folder of them, `Demonstrations`, or a list of these.
        output: The .demo file to write.
        actions: Which record holds an observation's action: "next" or "same". None detects it.
        force: Replace an existing output.

    Returns:
        The new file's counts.
    """
    return select(path, output, actions=actions, force=force)


def select(
    path: Recordings,
    output: StrPath,
    *,
    episodes: Indices | None = None,
    drop: Indices | None = None,
    min_return: float | None = None,
    max_return: float | None = None,
    min_length: int | None = None,
    max_length: int | None = None,
    ending: str | Iterable[str] | None = None,
    mark: str | Iterable[str] | None = None,
    best: int | None = None,
    fingerprint: str | None = None,
    actions: ActionLayout | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Write the episodes that meet every condition, in their order.

    Args:
        path: A .demo file, a folder of them, `Demonstrations`, or a list of these.
        output: The .demo file to write.
        episodes: Keep only these: indices from 0, or text such as "0,3,5-9".
        drop: Leave these out, given in the same way.
        min_return: The lowest return to keep.
        max_return: The highest return to keep.
        min_length: The fewest steps to keep.
        max_length: The most steps to keep.
        ending: "terminated", "truncated" or "unfinished".
        mark: "good", "bad" or "none".
        best: Of those that remain, keep this many with the highest returns.
        fingerprint: From a report. Recordings that have changed since are refused.
        actions: Which record holds an observation's action: "next" or "same". None detects it.
        force: Replace an existing output.

    Returns:
        The new file's counts.
    """
    endings, marks = _endings(ending), _marks(mark)
    if best is not None and best < 1:
        raise DemotoolsError(f"best must be at least 1, not {best}.")
    catalog = Catalog(path, [Path(output)], force, actions)
    catalog.require_fingerprint(fingerprint)
    returns = np.array([entry.total_reward for entry in catalog.entries])
    lengths = np.array([len(entry.records) for entry in catalog.entries])
    keep = np.array([entry.ending in endings for entry in catalog.entries])
    keep &= np.array([entry.mark in marks for entry in catalog.entries])
    if episodes is not None:
        keep &= named_episodes(episodes, catalog)
    if drop is not None:
        keep &= ~named_episodes(drop, catalog)
    for values, low, high in [(returns, min_return, max_return), (lengths, min_length, max_length)]:
        slack = _RETURN_TOLERANCE * np.abs(np.nan_to_num(values)) * (values is returns)
        if low is not None:
            keep &= values + slack >= low
        if high is not None:
            keep &= values - slack <= high
    chosen = np.flatnonzero(keep)
    if best is not None:
        chosen = np.sort(chosen[np.argsort(-returns[chosen], kind="stable")[:best]])
    if not len(chosen):
        raise DemotoolsError(
            f"None of the {len(keep):,} episodes in {catalog.label} meets every condition, so "
            f"nothing was written. Their returns are {returns.min():.6g} to {returns.max():.6g}, "
            f"and their lengths {lengths.min():,} to {lengths.max():,}. Loosen a condition."
        )
    return catalog.write(Path(output), _entries(catalog, chosen))


def _entries(catalog: Catalog, indices: Iterable[int]) -> list[Entry]:
    return [catalog.entries[index] for index in indices]


def _endings(names: str | Iterable[str] | None) -> set[Ending]:
    try:
        return set(map(Ending, [names] if isinstance(names, str) else names or Ending))
    except ValueError as error:
        raise DemotoolsError(f"{error}. Use {', '.join(Ending)}.") from None


def _marks(names: str | Iterable[str] | None) -> set[Mark]:
    try:
        listed = [names] if isinstance(names, str) else names or ()
        return {Mark[name.upper()] for name in listed} or set(Mark)
    except KeyError as error:
        raise DemotoolsError(f"{str(error).lower()} is no mark. Use good, bad or none.") from None


def named_episodes(indices: Indices, catalog: Catalog) -> Any:
    """A flag for each of the input's episodes."""
    count = catalog.input_episodes
    named = np.zeros(count, bool)
    spans = _spans(indices, count) if isinstance(indices, str) else [(i, i) for i in indices]
    for first, last in spans:
        if wrong := [index for index in (first, last) if not -count <= index < count]:
            raise DemotoolsError(
                f"There is no episode {wrong[0]} in {catalog.label}. Use 0 to {count - 1}."
            )
        if first % count > last % count:
            raise DemotoolsError(f"The episodes {first}-{last} run backwards. Swap the two.")
        named[first % count : last % count + 1] = True
    return named


def _spans(text: str, count: int) -> list[tuple[int, int]]:
    spans = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(-?\d{1,18})\s*(-\s*(\d{1,18})?)?\s*", part)
        if not match:
            raise DemotoolsError(
                f"'{part}' names no episodes. Write indices from 0 like 0,3,5-9, or 10- for all "
                "from there on, or -1 for the last."
            )
        first, dash, last = match.groups()
        spans.append((int(first), int(last or (count - 1 if dash else first))))
    return spans


def split(
    path: Recordings,
    outputs: Paths,
    *,
    fractions: Sequence[float] | None = None,
    seed: int | None = None,
    actions: ActionLayout | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Deal whole episodes at random to several files. An episode's copies go where it goes.

    Args:
        path: A .demo file, a folder of them, `Demonstrations`, or a list of these.
        outputs: The .demo files to write.
        fractions: One share per output; the last may be left out. By default two outputs get 0.8
            and 0.2, and more get equal shares.
        seed: By default, a new one is drawn.
        actions: Which record holds an observation's action: "next" or "same". None detects it.
        force: Replace an existing output.

    Returns:
        The "seed", and the counts of the "outputs".
    """
    targets = as_paths(outputs)
    shares = _shares(fractions, len(targets))
    catalog = Catalog(path, targets, force, actions)
    groups = originals(catalog.checksums())
    if len(distinct := np.unique(groups)) < len(targets):
        raise DemotoolsError(
            f"The {len(distinct)} {'distinct ' * (len(distinct) < len(groups))}episodes in "
            f"{catalog.label} are too few for "
            f"{len(targets)} files. Record more, or name fewer outputs."
        )
    seed = secrets.randbelow(10**6) if seed is None or seed < 0 else seed
    order = np.random.default_rng(seed).permutation(distinct)
    parts = np.split(order, np.cumsum(_sizes(shares, len(order)))[:-1])
    entries = [_entries(catalog, np.flatnonzero(np.isin(groups, part))) for part in parts]
    return {"seed": seed, "outputs": catalog.write_all(dict(zip(targets, entries, strict=True)))}


def _shares(fractions: Sequence[float] | None, outputs: int) -> list[float]:
    if outputs < 2:
        raise DemotoolsError("A split needs two outputs or more: -o train.demo -o test.demo.")
    if fractions is None:
        return [0.8, 0.2] if outputs == 2 else [1 / outputs] * outputs
    shares = [*fractions, 1 - sum(fractions)][:outputs]
    is_whole = math.isclose(sum(shares), 1, abs_tol=0.011)  # 0.33 three times will do.
    if not outputs - 1 <= len(fractions) <= outputs or min(shares) <= 0 or not is_whole:
        raise DemotoolsError(
            f"The fractions {list(fractions)} do not divide a whole among {outputs} outputs. Give "
            "one above 0 for each, adding up to 1."
        )
    return shares


def _sizes(shares: Sequence[float], total: int) -> Any:
    """As near to the shares as whole numbers allow, with no part empty."""
    exact = np.array(shares) / sum(shares) * total
    sizes = np.maximum(exact.astype(int), 1)
    while excess := np.sign(sizes.sum() - total):
        misfit = np.where(sizes - excess >= 1, excess * (sizes - exact), -np.inf)
        sizes[misfit.argmax()] -= excess
    return sizes
