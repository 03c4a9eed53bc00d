"""What the page's scripts draw, as plain values that JSON can hold."""

from typing import Any

import numpy as np

from demotools.data.demonstrations import Demonstrations
from demotools.episode import ActedBy
from demotools.report import comparison, overview
from demotools.report.playback import Playback
from demotools.spec import ActionBuffers, Array


def page_data(
    demos: Demonstrations,
    summary: dict[str, Any],
    predicted: ActionBuffers | None,
    other: Demonstrations | None,
    progress: Array | None,
    files: list[str] | None,
) -> dict[str, Any]:
    distances = None if predicted is None else np.array(summary["disagreement"])
    badness = -np.nan_to_num(demos.returns, nan=-np.inf) if distances is None else distances.copy()
    badness[_named_episodes(summary)] = np.inf
    listed = overview.most_telling(np.arange(len(demos)), badness, overview.MAX_LISTED)
    playback = Playback(demos, predicted, listed, badness, progress)
    playable: dict[str, Any] = {str(index): each for index, each in playback.content().items()}
    if other is not None and (places := summary["against"]["unseen"]["places"]):
        named = np.unique([place["episode"] for place in places])
        reached = Playback(other, None, named, np.zeros(len(other)), None, beside=playback)
        playable |= {f"against {index}": each for index, each in reached.content().items()}
    sides = {"recorded": demos.actions[demos.acted_by != ActedBy.AGENT]}
    sides |= {} if predicted is None else {"model": predicted}
    sides |= {} if other is None else {"against": other.actions}
    return {
        "checksum": demos.fingerprint,
        "episode_count": len(demos),
        "episodes": overview.episode_table(demos, listed, distances, files),
        "actions": overview.action_distributions(demos.spec.action_spec, sides),
        "compared": [] if other is None else comparison.episode_distributions(demos, other),
        "sensors": overview.sensor_ranges(demos),
        "playable": playable,
        "cameras": playback.cameras,
        "value_labels": playback.value_labels,
        "sampling": _omissions(demos, len(listed), playback, predicted is not None),
    }


def _named_episodes(summary: dict[str, Any]) -> list[int]:
    """Those that the text points to. They must be playable."""
    places = [place for flaw in summary["assessment"]["flaws"] for place in flaw["places"]]
    if "against" in summary:
        places += [place["nearest"] for place in summary["against"]["unseen"]["places"]]
    return [place["episode"] for place in places]


def _omissions(
    demos: Demonstrations, listed: int, playback: Playback, has_model: bool
) -> list[str]:
    actions, played = demos.spec.action_spec, len(playback.episodes)
    worst = "most disagreeing" if has_model else "lowest-scoring"
    shaded, changing = len(playback.value_labels), playback.changing_values
    remarks = {
        f"it lists {listed:,} of the {len(demos):,} episodes": listed < len(demos),
        f"it plays {played:,} episodes, half of them the {worst}": played < len(demos),
        "long episodes skip steps or frames": playback.is_thinned,
        f"the timeline has {shaded:,} of the {changing:,} sensor values that change": (
            shaded < changing
        ),
        "it charts only the first actions, choices or sensors": (
            max(actions.continuous_size, actions.discrete_size) > overview.MAX_ACTIONS
            or max(actions.discrete_branches, default=0) > overview.MAX_CHOICES
            or len(demos.observations) > overview.MAX_SENSORS
        ),
    }
    return [remark for remark, applies in remarks.items() if applies]
