"""The objects of docs/python.md."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from support import config, run_python
from toys import Camera, Echo, PickTheLight, TwoSensors

import demotools
from demotools import Demonstrations, DemotoolsError
from demotools.policy import io


def recorded(env="Salvage-v0", policy="random", episodes=4):
    demotools.record(env, "e.demo", policy, episodes, seed=0, force=True)
    return demotools.load("e.demo")


def columns(episode):
    arrays = *episode.observations, episode.actions.continuous, episode.actions.discrete
    return [np.asarray(each).tolist() for each in (*arrays, episode.rewards)], episode.ending


@pytest.mark.parametrize("env", ["Goal1DHybrid-v0", Camera])
def test_episodes_are_picked_and_saved_whole(env):
    demos = recorded(env)
    for picked, indices in [
        (demos[1:3], [1, 2]),
        (demos[[3, -4]], [3, 0]),
        (demos[np.arange(4) > 2], [3]),
        (demos.filter(lambda episode: episode is not demos[1]), [0, 2, 3]),
    ]:
        picked.save("p.demo", force=True)
        for each in (picked, demotools.load("p.demo")):
            assert list(map(columns, each)) == [columns(demos[index]) for index in indices]
    assert len(demos[:0]) == len(demos[:0].returns) == 0
    for empty_or_taken, message in [(demos[:0], "has no step"), (demos, "already exists")]:
        with pytest.raises(DemotoolsError, match=message):
            empty_or_taken.save("p.demo")


def test_arrays_are_scaled_and_split():
    sensors = {"arm": np.arange(5.0)[:, None], "goal": np.ones((5, 2))}
    demos = Demonstrations.from_arrays(
        sensors, np.full((5, 1), 3.0), np.ones(5), episode_ends=[2, 5], action_bounds=(0, 4)
    )
    assert [each.name for each in demos.spec.observation_specs] == ["arm", "goal"]
    assert demos.returns.tolist() == [2, 3] and set(demos.actions.continuous.ravel()) == {0.5}


def test_windows_stay_inside_their_episode():
    steps = np.arange(5.0)[:, None]
    demos = Demonstrations.from_arrays(steps, steps / 8, episode_ends=[2, 5])
    windows = demotools.WindowDataset(demos, n_obs_steps=2, horizon=2)
    assert [item["obs_0"].ravel().tolist() for item in windows][1:3] == [[0, 1], [2, 2]]
    assert [(8 * windows[i]["continuous"]).ravel().tolist() for i in (1, 2)] == [[1, 1], [2, 3]]
    assert [item["is_pad"][1] for item in windows] == [False, True, False, False, True]


def test_every_function_that_takes_a_path_takes_demonstrations():
    demos = recorded(Echo)
    run = demotools.clone(demos[:2], "c", updates=5)
    assert demotools.inspect(demos[:2])["steps"] == 20
    assert demotools.validate(path=demos)["errors"] == 0
    assert demotools.merge([demos[:1], "e.demo"], "m.demo")["episodes"] == 5
    assert demotools.select(demos, "s.demo", best=1)["episodes"] == 1
    assert demotools.edit(demos[:3], "x.demo", name="x")["episodes"] == 3
    assert demotools.convert(demos[:3], "x.npz")["episodes"] == 3
    assert demotools.judge(demos, run["folder"])["scored_on"] == "held_out"
    demotools.split(demos, ["a.demo", "b.demo"])
    demotools.write_report(demos, "r.html")
    assert all(Path(name).exists() for name in ("b.demo", "r.html"))


@pytest.mark.parametrize("knows_env", [False, True])
@pytest.mark.parametrize("model", ["results/c", "m.onnx"])
@pytest.mark.parametrize("task", ["Pendulum-v1", PickTheLight, Camera, "Goal1DHybrid-v0"])
def test_a_loaded_policy_plays_as_record_does(task, model, knows_env):
    demotools.clone(recorded(task, episodes=1), "c", updates=3, history=int(task is not Camera))
    demotools.export("results/c", "m.onnx")
    expected, env = recorded(task, model, 1), gym.make(task) if isinstance(task, str) else task()
    agent = demotools.load_policy(model, env if knows_env else None)
    for _ in range(2):
        with demotools.DemoRecorder(env, "own.demo", force=True) as recording:
            (observation, _), ended = recording.reset(seed=0), [False]
            agent.reset()
            while not any(ended):
                action = agent.act(observation)
                assert action in env.action_space
                observation, _, *ended, _ = recording.step(action)
        played = demotools.load("own.demo").actions
        np.testing.assert_allclose(played.continuous, expected.actions.continuous, atol=1e-4)
        np.testing.assert_array_equal(played.discrete, expected.actions.discrete)


@pytest.mark.parametrize("knows_env", [False, True])
def test_a_batch_has_a_state_per_row(knows_env):
    memory = {"memory": {"memory_size": 8}}
    demotools.train(config(max_steps=16, network_settings=memory), TwoSensors, "r", seed=0)
    envs = gym.vector.SyncVectorEnv([TwoSensors] * 2)
    agent = demotools.load_policy("results/r", envs if knows_env else None)
    seen, _ = envs.reset(seed=0)

    def pushes(actions):
        return (actions["push"] if knows_env else actions[0])[:, 0]

    first, second = pushes(agent.act(seen)), pushes(agent.act(seen))
    agent.reset([1])
    assert pushes(agent.act(seen))[1] == first[1] != second[1]
    _, state = agent.predict(seen)
    restarted, _ = agent.predict(seen, state, episode_start=np.array([True, False]))
    assert pushes(restarted).tolist() == [first[0], second[1]]
    with pytest.raises(DemotoolsError, match="does not fit the policy's sensors"):
        agent.act({"other": 1})


def test_a_model_acts_in_native_units_without_torch():
    demotools.clone(
        recorded("Pendulum-v1", lambda _: [1.5], 1), "c", updates=400, head="gaussian", seed=0
    )
    code = """
        import sys, demotools
        agent = demotools.load_policy("results/c/Pendulum.onnx")
        print(*agent.act(demotools.load("e.demo")[0].observations[0][9]), "torch" in sys.modules)
    """
    torque, has_torch = run_python(code).stdout.split()
    assert (float(torque), has_torch) == (pytest.approx(1.5, abs=0.1), "False")


@pytest.mark.parametrize("model", ["results/c", "results/c/CartPole.onnx"])
def test_stable_baselines3_evaluates_a_policy_as_we_do(model):
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    demos = recorded("CartPole-v1", lambda seen: int(seen[2] + 0.5 * seen[3] > 0), 2)
    demotools.clone(demos, "c", updates=500, seed=0, history=1)
    envs = make_vec_env("CartPole-v1", 3, seed=0, env_kwargs={"max_episode_steps": 100})
    mean, _ = evaluate_policy(demotools.load_policy(model), envs, 6)
    assert mean == 100  # Random play lasts about 22 steps.


class Narrow(demotools.ObservationEncoder):
    def __init__(self, settings, spec, network):
        super().__init__(settings, spec, network)
        self.output_size, self.layer = 5, torch.nn.Linear(spec.vector_size, 5)

    def forward(self, inputs):
        return self.layer(inputs.vector)

    def to_onnx(self, graph, inputs):
        return graph.layer(self.layer, inputs.vector)


def test_clone_and_train_take_an_encoder_class():
    demos = recorded("Pendulum-v1", episodes=2)
    recipe = {"env": "Pendulum-v1", "demos": demos, "max_steps": 0, "agents": 1}
    runs = [
        demotools.clone(demos, "c", updates=5, encoder=Narrow),
        demotools.train(config(max_steps=64), "Pendulum-v1", "t", encoder=Narrow),
        demotools.train(run_id="r", encoder=Narrow, **recipe),
    ]
    for run in runs:
        (file,) = Path(run["folder"]).glob("*/policy.pt")
        assert any(isinstance(each, Narrow) for each in io.load_policy_file(file).policy.modules())
    with pytest.raises(DemotoolsError, match="Pass the class itself"):
        demotools.clone(demos, "d", encoder=torch.nn.Linear(3, 5))


def test_a_callback_logs_plays_and_stops_a_run():
    seen = []

    def watch(progress):
        seen.append((progress.steps, progress.policy().act(np.zeros(1, "f4")).shape))
        if "Environment/Cumulative Reward" in progress.metrics and progress.steps >= 320:
            progress.stop()

    run = demotools.train(config(summary_freq=160), Echo, "r", callbacks=[watch])
    assert seen == [(160, (1,)), (320, (1,))] and run["saved"] and run["interrupted"]
    demotools.clone(recorded(Echo), "c", updates=5, callbacks=[seen.append])
    assert "Losses/Pretraining Loss" in seen[-1].metrics


def test_a_batch_as_long_as_a_one_hot_needs_the_environment():
    run = demotools.train(config(max_steps=100), "FrozenLake-v1", "r", seed=0)["folder"]
    states = np.arange(16)
    with pytest.raises(DemotoolsError, match="may be one observation, or a batch"):
        demotools.load_policy(run).act(states)
    told = demotools.load_policy(run, gym.make("FrozenLake-v1")).act(states)
    assert told.tolist() == [demotools.load_policy(run).act(state) for state in states]
