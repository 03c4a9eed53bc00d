"""Measures a model on recordings, for its verdict."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from demotools.data.assessment.failures import failed_takes
from demotools.data.demonstrations import Demonstrations
from demotools.data.loading import Recordings, load
from demotools.episode import ActedBy
from demotools.errors import DemotoolsError
from demotools.files import StrPath
from demotools.format.demo_file import ActionLayout
from demotools.report.rating import Evidence, verdict_from
from demotools.report.scores import score_actions
from demotools.rollout.actors import Actor, OnnxActor, ReorderedActor
from demotools.rollout.policy_map import trained_actor
from demotools.spec import Array


def judge(
    path: Recordings, model: StrPath, *, actions: ActionLayout | None = None
) -> dict[str, Any]:
    """Compare a model with recordings: with the episodes that it has not learned from, if any.

    Args:
        path: A .demo file, a folder of them, `Demonstrations`, or a list of these.
        model: A run's folder, a policy file or an .onnx file.
        actions: Which record holds an observation's action: "next" or "same". None detects it.

    Returns:
        The "verdict", as `clone` gives it. For a clone's own recordings, the one that it gave.
    """
    demos = load(path, actions)
    if not demos.steps:
        raise DemotoolsError(f"{demos.label} has no steps to compare. Record at least one.")
    with trained_actor(Path(model), demos.behavior, demos.spec, demos.label) as actor:
        return judge_actor(demos, actor)


def judge_actor(demos: Demonstrations, actor: Actor) -> dict[str, Any]:
    if isinstance(actor, ReorderedActor):  # An episode's checksum depends on the sensors' order.
        demos, actor = demos.with_sensors(actor.order), actor.actor
    checksums, policy = demos.checksums, getattr(actor, "policy", None)
    stored = (
        actor.model.evidence if isinstance(actor, OnnxActor) else getattr(policy, "evidence", None)
    )
    if verdict := _stored_verdict(stored, checksums):
        return verdict
    steps = np.arange(demos.steps)
    if (cloned := getattr(policy, "cloned_episodes", None)) is None:
        return verdict_from(_evidence(demos, actor, _lessons(demos, steps), "unknown", checksums))
    is_cloned = np.isin(checksums, list(cloned))[demos.episode_of_step]
    return verdict_of(demos, actor, steps[~is_cloned], steps[is_cloned])


def stored_form(evidence: Evidence, checksums: Array) -> dict[str, Any]:
    """For the policy. It later learns the held-out takes too, so they cannot score it again."""
    return {"recordings": _checksum_of_set(checksums), "measured": evidence.model_dump()}


def _checksum_of_set(checksums: Array) -> int:
    return zlib.crc32(np.unique(checksums).astype("<i8").tobytes())


def _stored_verdict(stored: Any, checksums: Array) -> dict[str, Any] | None:
    if not isinstance(stored, dict) or stored.get("recordings") != _checksum_of_set(checksums):
        return None
    try:
        return verdict_from(Evidence.model_validate(stored.get("measured")))
    except ValidationError:
        return None


def verdict_of(
    demos: Demonstrations, actor: Actor, held_out: Array, trained: Array
) -> dict[str, Any]:
    """Either set of steps may be empty."""
    return verdict_from(evidence_of(demos, actor, held_out, trained, demos.checksums))


def evidence_of(
    demos: Demonstrations,
    actor: Actor,
    held_out: Array,
    trained: Array,
    checksums: Array,
    updates: int | None = None,
) -> Evidence:
    """`updates` limits the effort that goes into the simulation."""
    lessons = _lessons(demos, np.union1d(held_out, trained).astype(np.int64))
    held_out, trained = (each[np.isin(each, lessons)] for each in (held_out, trained))
    if not len(held_out):
        return _evidence(demos, actor, trained, "training", checksums)
    evidence = _evidence(demos, actor, held_out, "held_out", checksums)
    if len(trained):
        evidence.explained_in_training = score_actions(demos, actor, trained)["explained"]
    if not (evidence.may_be_good and (policy := getattr(actor, "policy", None))):
        return evidence
    from demotools.report.simulation import MAX_UPDATES, simulated_errors  # It needs torch.

    found = {
        "simulation": simulated_errors(demos, actor, lessons, updates or MAX_UPDATES),
        "takes_means": policy.config.action_head.type == "gaussian",
    }
    return Evidence.model_validate(evidence.model_dump() | found)


def _lessons(demos: Demonstrations, steps: Array) -> Array:
    """A clone is right to ignore failed takes, and an agent's own steps."""
    is_lesson = ~failed_takes(demos)[demos.episode_of_step] & (demos.acted_by != ActedBy.AGENT)
    return steps[is_lesson[steps]] if is_lesson[steps].any() else steps


def _evidence(
    demos: Demonstrations, actor: Actor, steps: Array, scored_on: str, checksums: Array
) -> Evidence:
    counts = {
        "scored_on": scored_on,
        "scored_episodes": len(np.unique(demos.episode_of_step[steps])),
        "episodes": len(np.unique(checksums[~failed_takes(demos)])),
    }
    return Evidence.model_validate(score_actions(demos, actor, steps) | counts)
