"""A run on a GPU keeps the promises of one on the CPU. All demonstrators are scripted."""

import os

import numpy as np
import pytest
import torch
from gymnasium import spaces
from support import config, flat_tensors, run_python, saved_policy, saved_state
from toys import Dock, Toy, record_docking

import demotools

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")

SOURCE = {"demo_path": "e.demo"}
MEMORY = {"memory": {"sequence_length": 8, "memory_size": 16}}
SIGNALS = {
    "extrinsic": {},
    "gail": SOURCE | {"use_actions": True, "use_vail": True},
    "curiosity": {},
    "rnd": {},
}


class Stripes(Toy):
    """Only a CNN can tell which way the stripes lie. The push is to repeat the vector."""

    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (40, 40, 3), np.uint8), vector=spaces.Box(-1, 1, (1,))
    )
    action_space = spaces.Dict(push=spaces.Box(-1, 1, (1,)), way=spaces.Discrete(2))

    def observe(self):
        way, push = self.np_random.integers(2), self.np_random.uniform(-1, 1, 1).astype("f4")
        frame = (self.np_random.integers(2, size=(40, 5, 1), dtype="u1") * 255).repeat(8, 1)
        self.right = {"push": push, "way": way}
        return {"camera": frame.repeat(3, 2).swapaxes(0, way).copy(), "vector": push}

    def outcome(self, action):
        is_near = abs(action["push"] - self.right["push"])[0] < 0.2
        return (is_near and action["way"] == self.right["way"]) / self.length, False


def record_stripes(episodes):
    env = Stripes()
    demotools.record(env, "e.demo", lambda _: env.right, episodes, seed=0)


def are_equal(first, second):
    first, second = (flat_tensors(saved_state(run)) for run in (first, second))
    return first.keys() == second.keys() and all(first[k].equal(second[k]) for k in first)


@pytest.mark.parametrize("head", ["gaussian", "mixture", "chunks"])
def test_a_camera_clone_learns_repeats_and_plays_from_its_export(head):
    record_stripes(100)
    first, second = (
        demotools.clone("e.demo", name, seed=0, updates=400, head=head, device="cuda")
        for name in "ab"
    )
    assert saved_policy(first).config.frozen_cameras[0].cnn
    assert are_equal(first, second)
    model = first["behaviors"]["Stripes"]["model"]
    scores = [demotools.evaluate(p, Stripes, 20, seed=9)["mean_return"] for p in (model, "random")]
    assert scores[0] > 0.6 and scores[1] < 0.3


@pytest.mark.parametrize(
    "network", [{}, MEMORY, {"vis_encode_type": "resnet"}], ids=["plain", "lstm", "resnet"]
)
@pytest.mark.parametrize("trainer", ["ppo", "sac", "poca"])
def test_a_run_repeats_and_resumes_on_either_device(trainer, network):
    record_stripes(10)
    settings = config(
        trainer,
        network_settings={"normalize": True} | network,
        reward_signals=SIGNALS,
        behavioral_cloning=SOURCE | {"pretrain_updates": 20},
        max_steps=600,
    )
    first, second = (demotools.train(settings, Stripes, n, seed=0, device="cuda") for n in "ab")
    assert are_equal(first, second)
    for steps, device in [(1200, "cpu"), (1800, "cuda")]:
        run = demotools.train(settings, Stripes, "a", resume=True, max_steps=steps, device=device)
        assert run["behaviors"]["Task"]["steps"] >= steps and not are_equal(run, second)


@pytest.mark.parametrize("reward", ["task", "progress", "gail"])
def test_improving_on_recordings_repeats(reward):
    options = {"demos": record_docking("e.demo"), "reward": reward, "max_steps": 6000, "seed": 0}
    first, second = (demotools.train(env=Dock, run_id=n, device="cuda", **options) for n in "ab")
    assert are_equal(first, second)


def test_a_machine_with_no_gpu_opens_the_run():
    demotools.train(config(max_steps=600), "Goal1DCamera-v0", "r", device="cuda", num_envs=2)
    code = """
        import demotools
        demotools.export("results/r", "again.onnx")
        demotools.train("results/r/configuration.yaml", "Goal1DCamera-v0", "r", resume=True,
                        max_steps=1200, device="cpu")
    """
    done = run_python(code, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_callers_random_numbers_and_flags_are_left_alone(device):
    def state():
        cudnn = torch.backends.cudnn
        flags = cudnn.deterministic, cudnn.allow_tf32, torch.are_deterministic_algorithms_enabled()
        return torch.cuda.get_rng_state().tolist(), flags

    record_stripes(5)
    before = state()
    demotools.clone("e.demo", "c", updates=100, device=device)
    demotools.train(config(max_steps=600), Stripes, "r", device=device)
    demotools.evaluate("results/r", Stripes, 2)
    demotools.judge("e.demo", "results/c")
    assert state() == before
