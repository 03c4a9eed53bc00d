"""The function under `demotools inspect --html`."""

import re
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from demotools import plugins
from demotools.data.assessment.comparison import compare_loaded
from demotools.data.commands import SHELL, editing_command
from demotools.data.demonstrations import Demonstrations
from demotools.data.loading import (
    Recordings,
    as_recordings,
    files_among,
    files_of_episodes,
    find_recordings,
    load,
    names_of,
)
from demotools.data.summary import summarize
from demotools.data.text import describe_actors, precise, printable
from demotools.data.validation import validate
from demotools.files import StrPath, atomic_output, require_free
from demotools.fitting import fitting_order
from demotools.format.demo_file import ActionLayout
from demotools.policy.paths import CHECKPOINT_NAME, find_policy
from demotools.report import comparison, disagreement
from demotools.report.page_data import page_data
from demotools.report.verdict import judge_actor
from demotools.report.verdict_text import render_scores
from demotools.rollout.policy_map import policy_files, trained_actor
from demotools.rollout.replay import replay
from demotools.spec import Array

_MAX_FINDINGS, _MAX_FILES = 100, 20


def write_report(
    path: Recordings,
    output: StrPath,
    *,
    model: StrPath | None = None,
    against: Recordings | None = None,
    actions: ActionLayout | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Write one HTML page about the recordings.

    Args:
        path: A .demo file, a folder of them, `Demonstrations`, or a list of these.
        output: The .html file to write.
        model: A run or an .onnx file, whose actions are drawn over the recorded ones.
        against: Other recordings to compare with.
        actions: Which record holds an observation's action: "next" or "same". None detects it.
        force: Replace an existing output.

    Returns:
        What `inspect` returns, and the "assessment". With `model`, also the "verdict" and each
        episode's "disagreement" from 0 to 1. With `against`, what `compare` returns, as "against".
    """
    paths, output = as_recordings(path), Path(output)
    inputs = files_among(
        find_recordings([*paths, *(as_recordings(against) if against is not None else [])])
    )
    require_free([output], [*inputs, *(policy_files(model, None) if model else [])], force)
    demos, checked = load(paths, actions), validate(paths, actions=actions)
    summary = summarize(demos)
    summary["assessment"] = next(iter(checked["assessments"]), None)
    predicted = progress = None
    other = load(against, actions) if against is not None else None
    if other is not None:
        summary["against"] = compare_loaded(demos, other)
        other = other.with_sensors(fitting_order(other.spec, demos.spec) or [])
    if model and demos.steps:
        with trained_actor(Path(model), demos.behavior, demos.spec, demos.label) as actor:
            summary["verdict"] = judge_actor(demos, actor)
            predicted = replay(demos, actor, demos.first_steps, demos.lengths)
        summary["disagreement"] = disagreement.by_episode(demos, predicted).tolist()
        progress = _saved_progress(Path(model), demos)
    data, findings = None, _grouped(checked["findings"])
    if demos.steps:
        data = page_data(
            demos, summary, predicted, other, progress, files_of_episodes(paths, actions)
        )
        data["commands"] = _commands(names_of(paths), demos, actions)
    page = _template().render(
        summary=summary,
        files=summary["files"][:_MAX_FILES],
        assessment=summary["assessment"],
        has_errors=checked["errors"] > 0,
        findings=findings[:_MAX_FINDINGS],
        finding_count=len(findings),
        model=model and str(model),
        comparison=None if other is None else comparison.section(demos, other, summary),
        data=data,
        shell=SHELL,
        plotly=get_plotlyjs(),
    )
    with atomic_output(output) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")
    return summary


def _template() -> jinja2.Template:
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "page"), autoescape=True)
    pages.filters |= {"precise": precise, "printable": printable, "scores": render_scores}
    pages.filters |= {"with_code": _with_code, "actors": describe_actors}
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return pages.get_template("report.html")


def _saved_progress(model: Path, demos: Demonstrations) -> Array | None:
    """At each step, if the model's run learned from the progress reward."""
    if model.suffix.lower() == ".onnx":
        return None
    checkpoint = find_policy(model, demos.behavior).with_name(CHECKPOINT_NAME)
    saved_progress = plugins.load_plugin(plugins.FUNCTIONS, "saved_progress")
    return saved_progress(checkpoint, demos) if checkpoint.is_file() else None


def _commands(
    paths: list[Path], demos: Demonstrations, actions: ActionLayout | None
) -> dict[str, dict[str, str]]:
    """For each purpose and shell, all of the command but its list of episodes or cuts."""
    flags = ["--fingerprint", demos.fingerprint, *(["--actions", actions] if actions else [])]
    kinds = {"keep": ("select", "selected"), "mark": ("edit", "marked"), "cut": ("edit", "cut")}
    return {
        purpose: editing_command(*kind, paths, demos.files, flags)
        for purpose, kind in kinds.items()
    }


def _grouped(findings: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """What many files have in common is said once, for the first, with the "other_files"."""
    groups: dict[tuple[str, ...], dict[str, Any]] = {}
    for each in findings:
        key = (
            each["severity"],
            each["code"],
            re.sub(r"\d[\d,.]*|(?<=record)s|(?<=time)s", "", each["message"]),
        )
        first = groups.setdefault(key, each | {"other_files": []})
        if each["file"] == first["file"] and each["message"] != first["message"]:
            groups[*key, each["message"]] = each | {"other_files": []}
        elif each["file"] not in (first["file"], *first["other_files"][-1:]):
            first["other_files"].append(each["file"])
    return list(groups.values())


def _with_code(text: str) -> Markup:
    """Advice has its commands between backticks."""
    return Markup("").join(
        Markup("<code>{}</code>").format(part) if index % 2 else part
        for index, part in enumerate(re.split("`(demotools [^`]*|[^` ]+)`", printable(text)))
    )
