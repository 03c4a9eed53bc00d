"""Cuts ranges of steps out of episodes. An episode splits there, so no step leaps across a cut."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from demotools.data.editing.catalog import Catalog, Entry
from demotools.episode import Ending, Mark
from demotools.errors import DemotoolsError

Cuts = str | Iterable[str]
_CUT = re.compile(r"\s*(\d{1,18})\s*:\s*(\d{1,18})\s*(-\s*(\d{1,18})?)?\s*")


def without_cuts(entries: list[Entry], cuts: Cuts, catalog: Catalog) -> list[Entry]:
    """Each cut is "EPISODE:FIRST-LAST". Episodes count from 0, and steps from 1."""
    by_episode: dict[int, list[tuple[int, int]]] = {}
    for text in ",".join([cuts] if isinstance(cuts, str) else cuts).split(","):
        episode, first, last = _parsed(text, catalog)
        by_episode.setdefault(episode, []).append((first, last))
    kept = [part for entry in entries for part in _parts(entry, by_episode.get(entry.index, []))]
    if not kept:
        raise DemotoolsError(f"The cuts leave no step of {catalog.label}. Cut less.")
    return kept


def _parsed(text: str, catalog: Catalog) -> tuple[int, int, int]:
    if not (match := _CUT.fullmatch(text)):
        raise DemotoolsError(
            f"'{text}' is no cut. Write 3:40-55 for steps 40 to 55 of episode 3, or 3:40- for all "
            "from step 40 on."
        )
    episode, first = int(match[1]), int(match[2])
    if episode >= catalog.input_episodes:
        raise DemotoolsError(
            f"There is no episode {episode} in {catalog.label}. Use 0 to "
            f"{catalog.input_episodes - 1}."
        )
    length = catalog.input_lengths[episode]
    last = int(match[4] or (length if match[3] else first))
    if not 1 <= first <= last <= length:
        raise DemotoolsError(
            f"'{text.strip()}' is not within episode {episode} of {catalog.label}. Give rising "
            f"steps from 1 to {length}."
        )
    return episode, first, last


def _parts(entry: Entry, cuts: list[tuple[int, int]]) -> Iterator[Entry]:
    if not cuts:
        yield entry
        return
    numbers = entry.records - entry.first_record + 1
    is_kept = ~np.any([(first <= numbers) & (numbers <= last) for first, last in cuts], axis=0)
    spans = np.flatnonzero(np.diff(is_kept, prepend=False, append=False)).reshape(-1, 2).tolist()
    for first, stop in spans:
        yield replace(
            entry,
            records=entry.records[first:stop],
            rewards=entry.rewards[first:stop],
            ending=entry.ending if stop == len(numbers) else Ending.UNFINISHED,
            # A good mark says that the take's end is a goal, which an earlier part's end is not.
            mark=entry.mark if stop == spans[-1][1] else min(entry.mark, Mark.NONE),
        )
