"""The function under `demotools inspect --html`."""

import re
import shlex
import sys
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from plotly.offline import get_plotlyjs

from demotools.data.in_memory import takes_demonstrations
from demotools.data.summary import summarize
from demotools.data.text import number, printable
from demotools.data.validation import validate
from demotools.episode import Demonstrations
from demotools.files import StrPath, atomic_output, require_free
from demotools.format.demo_file import ActionLayout, Paths, as_paths, find_demo_files
from demotools.format.reader import load
from demotools.report import disagreement, overview
from demotools.report.playback import Playback
from demotools.rollout.policy_map import trained_actor
from demotools.rollout.replay import replay
from demotools.spec import ActionBuffers, Array

_MOST_FINDINGS, _MOST_FILES = 100, 20


@takes_demonstrations
def write_report(
    path: Paths,
    output: StrPath,
    *,
    model: StrPath | None = None,
    actions: ActionLayout | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Write one HTML page about the recordings. Returns what `inspect` does.

    With `model`, a run or an .onnx file, that has each episode's "disagreement" too, from 0 to 1.
    """
    paths, output = as_paths(path), Path(output)
    require_free([output], [*find_demo_files(paths), *([Path(model)] if model else [])], force)
    demos = load(paths, actions)
    summary, predicted, distances = summarize(demos), None, None
    if model and demos.steps:
        with trained_actor(Path(model), demos.behavior, demos.spec, str(paths[0])) as actor:
            predicted = replay(demos, actor, demos.first_steps, demos.lengths)
        distances = disagreement.by_episode(demos, predicted)
        summary["disagreement"] = distances.tolist()
    findings = validate(paths, actions=actions)["findings"]
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "page"), autoescape=True)
    pages.filters |= {"number": number, "printable": printable}
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    data = _content(demos, predicted, distances) if demos.steps else None
    page = pages.get_template("report.html").render(
        summary=summary,
        files=summary["files"][:_MOST_FILES],
        findings=findings[:_MOST_FINDINGS],
        finding_count=len(findings),
        model=model and str(model),
        data=data and data | {"commands": _select_commands(paths, actions)},
        shell="PowerShell" if sys.platform == "win32" else "sh",
        plotly=get_plotlyjs(),
    )
    with atomic_output(output) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")
    return summary


def _content(
    demos: Demonstrations, predicted: ActionBuffers | None, distances: Array | None
) -> dict[str, Any]:
    count, spec = len(demos.lengths), demos.spec
    badness = -np.nan_to_num(demos.returns, nan=-np.inf) if distances is None else distances
    listed = overview.most_telling(np.arange(count), badness, overview.MOST_LISTED)
    playback = Playback(demos, predicted, listed, badness)
    content = {
        "episode_count": count,
        "episodes": overview.episode_table(demos, listed, distances),
        "actions": overview.action_distributions(demos, predicted),
        "sensors": overview.sensor_ranges(demos),
        "playable": playback.content(),
        "cameras": playback.cameras,
        "value_labels": playback.value_labels,
    }
    actions, worst = spec.action_spec, "most disagreeing" if predicted else "lowest-scoring"
    remarks = {
        f"it lists {len(listed):,} of the {count:,} episodes": len(listed) < count,
        f"it plays {len(playback.episodes):,} episodes, half of them the {worst}": (
            len(playback.episodes) < count
        ),
        "long episodes skip steps or frames": playback.is_thinned,
        "it shows only the first actions, choices or sensors": (
            max(actions.continuous_size, actions.discrete_size) > overview.MOST_ACTIONS
            or max(actions.discrete_branches, default=0) > overview.MOST_CHOICES
            or len(spec.observation_specs) > overview.MOST_SENSORS
        ),
    }
    return content | {"sampling": [remark for remark, applies in remarks.items() if applies]}


def _select_commands(paths: list[Path], actions: ActionLayout | None) -> dict[str, str]:
    """For each shell, all of the command but its list of episodes."""
    output = f"{paths[0].resolve().stem}-selected.demo"
    # A name that starts with a dash would be read as a flag.
    *inputs, output = ("./" * str(each).startswith("-") + str(each) for each in (*paths, output))
    words = [
        "demotools",
        "select",
        *inputs,
        "-o",
        output,
        *(["--actions", actions] if actions else []),
    ]
    return {"sh": shlex.join(words), "PowerShell": " ".join(map(_powershell_word, words))}


def _powershell_word(word: str) -> str:
    if re.fullmatch(r"[\w./\\:-]+", word, re.ASCII):
        return word
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
