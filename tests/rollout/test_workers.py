"""Rollouts and recording in processes and on a real local Ray cluster."""

import os
import signal
import sys
from pathlib import Path

import pytest
import yaml
from support import config, is_running, run_python, saved_state, start_cli, wait_until
from toys import Toy

import demotools
from demotools import DemotoolsError
from demotools.rollout.workers.pool import RestartLimits

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

TASK = "Goal1DHybrid-v0"
PLACES = pytest.mark.parametrize("place", [[], ["--ray", "local"]], ids=["processes", "ray"])


def pids():
    return sorted(int(path.name) for path in Path("pids").glob("*"))


@pytest.mark.long
@PLACES
def test_workers_learn_although_one_is_killed(place):
    Path("c.yaml").write_text(yaml.safe_dump(config(max_steps=40_000, checkpoint_interval=2000)))
    options = ["--run-id", "r", "--num-envs", 2, "--agents", 8, "--seed", 1, *place]
    process = start_cli("train", "c.yaml", "--env", "toys:Traced-v0", *options)
    wait_until(Path("results/r/Task/checkpoint.pt").exists)
    os.kill(pids()[0], signal.SIGKILL)
    _, errors = process.communicate(timeout=180)
    assert (process.returncode, "Starting another" in errors) == (0, True), errors
    assert len(pids()) == 3 and process.pid not in pids()
    assert saved_state({"folder": "results/r"})["_extra_state"]["steps"] >= 40_000
    assert demotools.evaluate("results/r", TASK, 100, seed=0)["mean_return"] >= 0.9
    wait_until(lambda: not any(map(is_running, pids())), seconds=10)


@pytest.mark.long
@PLACES
def test_shards_join_in_one_file_although_a_worker_is_killed(place):
    options = ["--policy", "expert", "--episodes", 5001, "--num-envs", 2, *place]
    process = start_cli("record", "toys:Traced-v0", "-o", "e.demo", *options)
    wait_until(lambda: Path("e.demo").exists() and len(pids()) == 2)
    os.kill(pids()[0], signal.SIGKILL)
    _, errors = process.communicate(timeout=180)
    assert (process.returncode, "Starting another" in errors) == (0, True), errors
    summary = demotools.inspect("e.demo")
    assert (summary["episodes"], summary["mean_return"]) == (5001, 1)
    starts = {each.observations[0][0].tobytes() for each in demotools.load("e.demo").episodes}
    assert len(starts) > 4990  # No worker repeats another's episodes.


@pytest.mark.long
def test_a_seed_gives_the_same_result_on_workers_from_an_unguarded_script():
    Path("script.py").write_text(f"""
import demotools, gymnasium
from demotools.envs.tasks.goal import Goal1D

class Mine(Goal1D):
    def reset(self, **options):
        print("A print must not break the pipe.")
        return super().reset(**options)

gymnasium.register("Mine-v0", Mine, max_episode_steps=30)
for name in "ab":
    settings = {config("sac", max_steps=1200, network_settings={"memory": {"sequence_length": 8}})}
    demotools.train(settings, "Mine-v0", name, seed=3, num_envs=2, agents=2)
    script = lambda seen: (seen[1:2], [0])
    demotools.record("Mine-v0", name + "/e.demo", script, 300, seed=3, num_envs=3)
""")
    result = run_python("import runpy; runpy.run_path('script.py', run_name='__main__')")
    assert result.returncode == 0, result.stderr
    for files in (["results/a/Task.onnx", "results/b/Task.onnx"], ["a/e.demo", "b/e.demo"]):
        assert Path(files[0]).read_bytes() == Path(files[1]).read_bytes()


def test_a_fault_in_a_workers_environment_is_told_and_not_retried():
    class Broken(Toy):
        def outcome(self, action):
            return 1 / 0

    with pytest.raises(DemotoolsError, match=r"line \d+: ZeroDivisionError"):
        demotools.record(Broken, "e.demo", "random", 4, num_envs=2)


def test_restart_limits(monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: 100)
    assert RestartLimits().exceeded_key([30]) is None
    assert RestartLimits().exceeded_key([50]) == "restarts_rate_limit_n"
    assert RestartLimits().exceeded_key([0] * 10) == "max_lifetime_restarts"
    assert RestartLimits(-1, -1).exceeded_key([99] * 99) is None
