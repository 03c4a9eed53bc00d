import shutil
import signal
import sys
import tracemalloc
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from support import run_python, start_cli, wait_until

import demotools
from demotools import DemoRecorder, DemotoolsError, Ending

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


class Counter(gym.Env):
    """Observes [length, t] in one reused array, and pays the action it was given."""

    observation_space = gym.spaces.Box(0, np.inf, (2,))
    action_space = gym.spaces.Discrete(3)

    def __init__(self, length=3):
        self.state = np.array([length, 0], np.float32)

    def info(self):
        return {"action_mask": np.array([1, 1, self.state[1] % 2], np.int8)}

    def reset(self, *, seed=None, options=None):
        self.state[1] = 0
        return self.state, self.info()

    def step(self, action):
        self.state[1] += 1
        length, t = self.state
        over, odd = bool(t == length), bool(length % 2)
        final = self.state.copy() if over else self.state
        return final, float(action), over and odd, over and not odd, self.info()


def assert_is_a_counter_episode(episode):
    length, steps = int(episode.observations[0][0, 0]), len(episode)
    assert episode.observations[0].tolist() == [[length, t] for t in range(steps + 1)]
    assert episode.actions.discrete.ravel().tolist() == episode.rewards.tolist()
    assert episode.action_masks[:, 2].tolist() == [t % 2 == 1 for t in range(steps)]
    if episode.ending is not Ending.UNFINISHED:
        assert (steps, episode.ending) == (
            length,
            Ending.TERMINATED if length % 2 else Ending.TRUNCATED,
        )


def test_a_single_environment_with_every_kind_of_ending():
    with DemoRecorder(Counter(3), "x.demo") as env:
        for actions in ([0, 1, 1], [], [1], [1, 0]):
            env.reset()
            for action in actions:
                env.step(action)
    whole, cut_by_reset, tail = demotools.load("x.demo").episodes
    assert_is_a_counter_episode(whole)
    assert whole.rewards.tolist() == [0, 1, 1]
    assert (len(cut_by_reset), cut_by_reset.ending) == (1, Ending.TRUNCATED)
    assert (len(tail), tail.ending) == (2, Ending.UNFINISHED)
    env.close()  # Closing twice changes nothing.
    assert demotools.load_demonstration("x.demo")[2] == 9


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_vector_episodes_stay_whole_in_each_autoreset_mode(mode):
    makers = [lambda length=length: Counter(length) for length in (1, 4, 7)]
    env = DemoRecorder(gym.vector.SyncVectorEnv(makers, autoreset_mode=mode), "x.demo")
    rng, finished, paid = np.random.default_rng(0), 0, 0.0
    env.reset()
    for _ in range(26):
        _, rewards, terminated, truncated, _ = env.step(rng.integers(2, size=3))
        ended = terminated | truncated
        finished, paid = finished + ended.sum(), paid + rewards.sum()
        if mode is AutoresetMode.DISABLED and ended.any():
            env.reset(options={"reset_mask": ended})
    env.close()
    demos = demotools.load("x.demo")
    for episode in demos.episodes:
        assert_is_a_counter_episode(episode)
    assert demos.endings.count(Ending.UNFINISHED) == 2
    assert (len(demos.episodes) - 2, demos.rewards.sum()) == (finished, paid)


def test_record_gives_exactly_the_episodes_asked_for_and_no_shorter_ones():
    lengths = iter([1, 9])
    demotools.record(lambda: Counter(next(lengths)), "x.demo", "random", 5, agents=2, seed=0)
    demos = demotools.load("x.demo")
    assert sorted(demos.lengths) == [1, 1, 1, 1, 9]
    for episode in demos.episodes:
        assert_is_a_counter_episode(episode)
    assert demos.spec.action_spec.allowed(demos.actions.discrete, demos.action_masks).all()


def test_the_same_seed_records_the_same_bytes():
    for folder, seed in [("a", 1), ("b", 1), ("c", 2)]:
        demotools.record("Salvage-v0", f"{folder}/x.demo", "random", 2, seed=seed, agents=2)
    a, b, c = (Path(folder, "x.demo").read_bytes() for folder in "abc")
    assert a == b != c


def test_an_existing_file_needs_force_and_survives_a_failed_attempt():
    Path("x.demo").write_text("precious")
    with pytest.raises(DemotoolsError, match="--force"):
        DemoRecorder(Counter(), "x.demo")
    with pytest.raises(DemotoolsError, match="does not fit"):
        demotools.record(Counter(), "x.demo", lambda _: 7, 1, force=True)
    assert Path("x.demo").read_text() == "precious"
    demotools.record(Counter(), "x.demo", "random", 1, force=True)
    assert demotools.load("x.demo").steps == 3


def test_a_step_outside_an_episode_is_refused():
    with DemoRecorder(Counter(), "x.demo") as env, pytest.raises(DemotoolsError, match="reset"):
        env.step(0)


@pytest.mark.long
def test_one_long_episode_is_recorded_in_bounded_memory():
    class Wide(Counter):
        observation_space = gym.spaces.Box(0, 1, (2000,))

        def reset(self, **_):
            return np.zeros(2000, np.float32), {}

        def step(self, action):
            return np.zeros(2000, np.float32), 0.0, False, False, {}

    tracemalloc.start()
    with DemoRecorder(Wide(), "x.demo") as env:
        env.reset()
        for _ in range(1000):
            env.step(0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6 < 8e6 < Path("x.demo").stat().st_size
    assert demotools.load("x.demo").steps == 1000


@posix_only
def test_every_finished_episode_survives_sigkill():
    result = run_python("""
        import os, demotools, gymnasium
        env = demotools.DemoRecorder(gymnasium.make("Goal1DDiscrete-v0"), "x.demo")
        for _ in range(5):
            env.reset()
            while not env.step(1)[2]:
                pass
        env.reset(), env.step(1)
        os.kill(os.getpid(), 9)
    """)
    assert result.returncode == -signal.SIGKILL
    assert demotools.load("x.demo").endings == (Ending.TERMINATED,) * 5


def play_episode(env):
    env.reset()
    while not env.step(1)[2]:
        pass


TAKING_THE_FILE_AWAY = {
    "appended to": lambda: demotools.record(Counter, "x.demo", lambda _: 0, 1, append=True),
    "recorded again": lambda: play_episode(DemoRecorder(Counter(), "x.demo", force=True)),
    "replaced by a copy": lambda: Path(shutil.copy("x.demo", "copy.demo")).replace("x.demo"),
    "deleted": lambda: Path("x.demo").unlink(),
}


@posix_only
@pytest.mark.parametrize("how", TAKING_THE_FILE_AWAY)
def test_episodes_never_go_silently_into_a_file_that_has_gone(how):
    env = DemoRecorder(Counter(), "x.demo")
    play_episode(env)
    TAKING_THE_FILE_AWAY[how]()
    left = [each.read_bytes() for each in Path().iterdir()]
    with pytest.raises(DemotoolsError, match=r"x\.demo was replaced or deleted"):
        play_episode(env)
    env.close()
    assert [each.read_bytes() for each in Path().iterdir()] == left


@posix_only
def test_a_recording_goes_on_in_a_file_that_was_renamed():
    with DemoRecorder(Counter(), "x.demo") as env:
        play_episode(env)
        Path("x.demo").rename("y.demo")
        play_episode(env)
    assert len(demotools.load("y.demo").episodes) == 2


@posix_only
def test_ctrl_c_finishes_the_file():
    process = start_cli(
        "record", "Salvage-v0", "-o", "x.demo", "--policy", "expert", "--episodes", 10**7
    )
    wait_until(lambda: Path("x.demo").exists() and Path("x.demo").stat().st_size > 20_000)
    process.send_signal(signal.SIGINT)
    output, errors = process.communicate(timeout=60)
    assert (process.returncode, errors) == (0, "")
    finished = demotools.load("x.demo").endings.count(Ending.TERMINATED)
    assert f"episodes  {finished:,} (stopped early)" in output


@posix_only
def test_a_full_disk_keeps_the_finished_episodes_and_says_so(caplog):
    code = """
        import resource
        from demotools.cli import main
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))
        main()
    """
    result = run_python(
        code, "record", "Salvage-v0", "-o", "x.demo", "--policy", "expert", "--episodes", 99
    )
    endings = demotools.load("x.demo").endings
    assert result.returncode == 1
    assert set(endings) == {Ending.TERMINATED}
    assert f"It keeps the {len(endings)} episodes" in result.stderr
    assert "Traceback" not in result.stderr
    assert not caplog.text
