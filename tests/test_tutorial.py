"""docs/tutorial.md, from a built wheel and outside the checkout."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import av
import numpy as np
import pytest
from support import ROOT, SHARED, needs_shared

import demotools

SHORTENED = """
import functools, demotools
assert "from_wheel" in demotools.__file__
demotools.clone = functools.partial(demotools.clone, updates=100)
"""


def write_dataset(folder, episodes=None):
    """The published episodes, with the features of `lerobot/pusht_keypoints`."""
    arrays = np.load(SHARED / "human/pusht.npz")
    ends = arrays["episode_ends"][:episodes]
    seen, actions, gains = (
        arrays[name][: ends[-1]] for name in ("observations", "actions", "rewards")
    )
    demos = demotools.Demonstrations.from_arrays(
        {"state": seen[:, 16:], "environment_state": seen[:, :16]},
        actions,
        np.concatenate([np.cumsum(each) for each in np.split(gains, ends[:-1])]),
        episode_ends=ends,
        action_bounds=(0, 512),
    )
    demotools.convert(demos, folder, to="lerobot")
    for own in Path(folder, "meta").glob("demotools*"):  # As if another tool had written it.
        own.unlink()


def installed_wheel():
    def run(*words):
        subprocess.run([sys.executable, "-m", *map(str, words)], check=True, capture_output=True)

    run("build", "--wheel", "--no-isolation", "--outdir", "dist", ROOT)
    run("pip", "install", "--no-deps", "--target", "from_wheel", *Path("dist").glob("*.whl"))
    return Path("from_wheel").absolute()


def run_tutorial(prelude=""):
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    variables = os.environ | {"PYTHONPATH": str(installed_wheel()), "SDL_VIDEODRIVER": "dummy"}
    command = [sys.executable, "-c", "\n".join([prelude, *code])]
    return subprocess.run(command, capture_output=True, text=True, env=variables)


@pytest.mark.long
@needs_shared
@pytest.mark.skipif(not find_spec("gym_pusht"), reason="gym-pusht is not installed")
def test_the_tutorial_ends_in_a_video():
    write_dataset("pusht_keypoints", 20)
    result = run_tutorial(SHORTENED)
    assert result.returncode == 0, result.stderr
    assert "20 episodes" in result.stdout and "Mean score" in result.stdout
    with av.open("pusht.mp4") as video:
        assert video.streams.video[0].frames > 100
