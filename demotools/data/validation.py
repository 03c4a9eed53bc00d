"""`validate`: what is wrong with recordings, where, and what to do about it."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from demotools.data.assessment.digest import Digest
from demotools.data.assessment.flaws import assess
from demotools.data.checks import Finding, StepChecks
from demotools.data.demonstrations import Demonstrations
from demotools.data.loading import (
    Recording,
    Recordings,
    as_recordings,
    as_records,
    files_among,
    find_recordings,
    names_of,
    read_steps,
)
from demotools.episode import Ending
from demotools.errors import DemotoolsError
from demotools.fitting import fitting_order, require_fit
from demotools.format.demo_file import ActionLayout, DemoFile, find_demo_files, require_layout
from demotools.format.image_order import ImageOrders
from demotools.format.limits import FormatError
from demotools.format.reader import KEEP_APART
from demotools.spec import ActionBounds, BehaviorSpec, differing_bounds

if TYPE_CHECKING:
    from demotools.envs.factory import EnvSource

logger = logging.getLogger(__name__)

_MAX_BYTES_CHECKED_UNASKED, _MAX_WARNINGS = 2**26, 3
_Behaviors = list[tuple[BehaviorSpec, ActionBounds | None]]
_Seen = tuple[BehaviorSpec, str]  # A file's spec and name.

_REPAIR = "Run `demotools repair`, which saves the whole records under a true header."
_RESCALE = "Record in this environment, or use `edit --scale-actions`."


def validate(
    path: Recordings,
    *,
    env: "EnvSource | None" = None,
    env_kwargs: Mapping[str, Any] | None = None,
    actions: ActionLayout | None = None,
) -> dict[str, Any]:
    """Check recordings. The files of a folder must fit each other.

    Args:
        path: A .demo file, a folder of them, `Demonstrations`, or a list of these.
        env: An environment that each file must fit.
        env_kwargs: Arguments for the environment.
        actions: Which record holds an observation's action: "next" or "same". None detects it.

    Returns:
        The "files", the "findings", and the counts "errors" and "warnings". "assessments" says for
        each agent whether its files are good enough to learn from.
    """
    require_layout(actions)
    given = as_recordings(path)
    sets = [
        {file: file for file in find_demo_files(each)} if isinstance(each, Path) else {name: each}
        for each, name in zip(given, names_of(given), strict=True)
    ]
    behaviors = [] if env is None else _behaviors_of(env, env_kwargs)
    findings, checked, seen = [], [], list[_Seen]()
    for recordings in sets:
        orders = ImageOrders(files_among(recordings.values()))
        checker = _Checker(actions, behaviors, orders, seen)
        for name, recording in recordings.items():
            found = checker.findings(name, recording)
            findings += [{"file": str(name), **asdict(each)} for each in found]
        checked.append({str(name): checker.digests.get(name) for name in recordings})
    errors = sum(finding["severity"] == "error" for finding in findings)
    return {
        "files": [str(file) for files in sets for file in files],
        "errors": errors,
        "warnings": len(findings) - errors,
        "findings": findings,
        "assessments": _assessments(checked, findings, names_of(given), actions),
    }


def warn_unless_ready(path: Recordings, actions: ActionLayout | None) -> None:
    """Before learning, say what `inspect` would: the errors, and the flaws that spoil a clone."""
    files = files_among(find_recordings(path))
    if sum(file.stat().st_size for file in files) > _MAX_BYTES_CHECKED_UNASKED:
        logger.info(
            "The recordings are large, so they were not checked. `demotools validate` does."
        )
        return
    result = validate(path, actions=actions)
    # Learning matches sensors by name, so their order is no fault here.
    errors = [
        each
        for each in result["findings"]
        if each["severity"] == "error" and each["code"] != "sensor-order"
    ]
    for each in errors[:_MAX_WARNINGS]:
        logger.warning(f"Not ready: {each['file']}: {each['message']} {each['remedy']}")
    if errors[_MAX_WARNINGS:]:
        logger.warning(f"`demotools validate` lists all {len(errors):,} errors.")
    for flaw in (each for assessment in result["assessments"] for each in assessment["flaws"]):
        if flaw["code"] in ("too-little-data", "duplicates"):
            logger.warning(f"{flaw['message']} {flaw['remedy']}")


def _assessments(
    sets: list[dict[str, Digest | None]],
    findings: list[dict[str, Any]],
    given: list[Path],
    actions: ActionLayout | None,
) -> list[dict[str, Any]]:
    """A file without steps counts against the agents beside it, or if there are none, all."""
    by_agent: dict[Any, list[Digest]] = {}
    owners: dict[str, set[Any]] = {}
    for digests in sets:
        agents = {file: _agent_of(digest) for file, digest in digests.items() if digest}
        beside = set(agents.values())
        for file, digest in digests.items():
            owners[file] = {agents[file]} if digest else beside
            if digest:
                by_agent.setdefault(agents[file], []).append(digest)
    errors = [owners[finding["file"]] for finding in findings if finding["severity"] == "error"]
    assessments = []
    for agent, parts in by_agent.items():
        digest, count = Digest.joined(parts), sum(agent in each or not each for each in errors)
        paths = given if len(by_agent) == 1 else digest.demos.files
        assessments.append(assess(digest, count, paths, ["--actions", actions] if actions else []))
    return assessments


def _agent_of(digest: Digest) -> Any:
    spec = digest.demos.spec
    return tuple((each.shape, each.kind) for each in spec.observation_specs), spec.action_spec


def _behaviors_of(source: "EnvSource", kwargs: Mapping[str, Any] | None) -> _Behaviors:
    from demotools.envs.factory import EnvFactory

    with closing(EnvFactory.of(source, 1, kwargs).open()) as env:
        if not env.behavior_specs:  # Unity tells them only once it plays.
            env.reset()
        specs = env.behavior_specs.items()
        return [(spec, env.provenance(name).get("action_bounds")) for name, spec in specs]


class _Checker:
    """For the files of one set. The first with steps is what the others must fit."""

    def __init__(
        self,
        actions: ActionLayout | None,
        behaviors: _Behaviors,
        orders: ImageOrders,
        seen: list[_Seen],
    ) -> None:
        """`seen` has each agent's first file in all sets so far, and gains this set's."""
        self._actions, self._behaviors, self._orders = actions, behaviors, orders
        self.digests: dict[Path, Digest] = {}  # Of each file with steps.
        self._first: _Seen | None = None
        self._seen = seen

    def findings(self, path: Path, recording: Recording) -> Iterator[Finding]:
        actions = self._actions if isinstance(recording, Path) else None
        try:
            if isinstance(recording, Path):
                file = self._orders.settled(DemoFile.open(path))
            else:
                file = as_records(recording, path)
            demos, starts_step = read_steps(file, actions)
        except DemotoolsError as error:
            if isinstance(cause := error.__cause__, FormatError):
                message = f"It cannot be read: {cause}."
                yield Finding("error", "unreadable", message, _REPAIR, cause.record)
            else:
                message, _, remedy = str(error).rpartition(". ")
                yield Finding("error", "unreadable", f"{message}.", remedy)
            return
        yield from _framing_findings(file, demos)
        if not demos.steps:
            remedy = "Record again, and let the agent take at least one step."
            yield Finding("error", "empty", "It holds no step.", remedy, len(file.frames))
            return
        yield from self._misfits(file, demos.action_bounds)
        yield from StepChecks(file, actions or file.layout, demos, starts_step).findings()
        usual, _ = self._first_of_agent(file)
        self.digests[path] = Digest.of(demos.with_sensors(fitting_order(file.spec, usual) or []))

    def _first_of_agent(self, file: DemoFile) -> _Seen:
        for first in self._seen:
            if fitting_order(file.spec, first[0]) is not None:
                return first
        self._seen.append((file.spec, str(file.path)))
        return self._seen[-1]

    def _misfits(self, file: DemoFile, recorded: ActionBounds | None) -> Iterator[Finding]:
        spec, owner = self._first = self._first or self._first_of_agent(file)
        remedy, bounds = KEEP_APART, None
        if self._behaviors:
            spec, bounds = max(
                self._behaviors, key=lambda each: bool(fitting_order(file.spec, each[0]))
            )
            owner, remedy = "the environment", "Record in this environment, or correct --env."
        if (order := fitting_order(file.spec, spec)) and order != sorted(order):
            remedy = (
                "demotools matches them by name, but Unity and ML-Agents go by order. Reorder them "
                f"with `demotools edit --sensors {','.join(map(str, order))}`."
            )
        try:
            require_fit(file.spec, str(file.path), spec, owner, remedy)
        except DemotoolsError as error:
            message = str(error).removesuffix(f"\n{remedy}")
            yield Finding("error", "sensor-order" if order else "spec-mismatch", message, remedy, 0)
        else:
            if difference := differing_bounds(recorded, bounds):
                yield Finding("warning", "action-bounds", difference, _RESCALE, 0)


def _framing_findings(file: DemoFile, demos: Demonstrations) -> Iterator[Finding]:
    records, meta = len(file.frames), file.header.meta
    if leftover := file.frames.leftover_bytes:
        message = (
            f"It is truncated: the {leftover:,} bytes after {records:,} whole records are no "
            "record."
        )
        yield Finding("error", "truncated", message, _REPAIR, records)
    if meta.number_steps != records:
        why = "it was not closed" if not meta.number_steps else "ML-Agents trusts that count"
        message = (
            f"The header counts {meta.number_steps:,} records, but there are {records:,}: {why}."
        )
        yield Finding(
            "error", "header-count", message, _REPAIR, min(max(meta.number_steps, 0), records)
        )
        return
    # Unity counts done records plus one, and a done record may end no step.
    finished = len(demos.endings) - demos.endings.count(Ending.UNFINISHED)
    stepless = records - demos.steps - len(demos.lengths)
    if not finished <= meta.number_episodes <= len(demos.lengths) + stepless + 1:
        message = (
            f"The header counts {meta.number_episodes:,} episodes, but there are "
            f"{len(demos.lengths):,}. Only Unity's inspector shows that count."
        )
        yield Finding("warning", "header-count", message, _REPAIR, 0)
