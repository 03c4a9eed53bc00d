"""PPO and SAC learn with each kind of network and action."""

import pytest
from support import config
from toys import Plane

import demotools
from demotools.policy.encoders.vision import MIN_SIDES

pytestmark = pytest.mark.long

CAMERA, MEMORY = "Goal1DCamera-v0", "Goal1DMemory-v0"
LSTM = {"memory": {"memory_size": 32, "sequence_length": 16}}
# Each list has both trainers and all three kinds of action.
FIRST = [("ppo", "hybrid"), ("sac", "discrete"), ("sac", "continuous")]
SECOND = [("sac", "hybrid"), ("ppo", "discrete"), ("ppo", "continuous")]


def cells(pairs):
    return pytest.mark.parametrize(("trainer", "actions"), pairs)


def learned_return(trainer, env, kwargs, network=None, steps=1.0, seed=1, **settings):
    hyperparameters = {"learning_rate": 1e-3} if "cameras" in kwargs else {}
    if trainer == "sac" and "behavioral_cloning" not in settings:
        hyperparameters |= {"init_entcoef": 0.1, "batch_size": 128, "steps_per_update": 8}
    settings = {
        "max_steps": int(steps * {"ppo": 30_000, "sac": 10_000}[trainer]),
        "reward_signals": {"extrinsic": {"gamma": 0.95}},
        "network_settings": network or {},
        "hyperparameters": hyperparameters,
    } | settings
    run = demotools.train(
        config(trainer, **settings), env, "run", seed=seed, env_kwargs=kwargs, force=True
    )
    model = run["behaviors"]["Task"]["model"]  # What goes to Unity is what is judged.
    return demotools.evaluate(model, env, 100, seed=99, agents=20, env_kwargs=kwargs)["mean_return"]


@cells(FIRST + SECOND)
def test_two_dimensional_actions(trainer, actions):
    assert learned_return(trainer, Plane, {"actions": actions}, {"hidden_units": 64}, 2) >= 0.9


@cells(FIRST[:2])
def test_two_cameras(trainer, actions):
    assert learned_return(trainer, CAMERA, {"actions": actions, "cameras": 2, "size": 20}) >= 0.9


@pytest.mark.parametrize(("encoder", "cell"), list(zip(MIN_SIDES, SECOND + FIRST[:2], strict=True)))
def test_one_camera_with_each_encoder(encoder, cell):
    trainer, actions = cell
    kwargs = {"actions": actions, "cameras": 1, "size": max(MIN_SIDES[encoder], 5)}
    assert learned_return(trainer, CAMERA, kwargs, {"vis_encode_type": encoder}) >= 0.9


@cells(FIRST)
def test_memory(trainer, actions):
    assert learned_return(trainer, MEMORY, {"actions": actions}, LSTM, steps=1.5) >= 0.9


@cells([("ppo", "discrete")])
def test_control_without_memory(trainer, actions):
    assert learned_return(trainer, MEMORY, {"actions": actions}, steps=1.5) < 0.3


@pytest.mark.parametrize("network", [{}, LSTM])
def test_a_shared_critic(network):
    hyperparameters = {"shared_critic": True}
    task = {"actions": "hybrid", "memory": bool(network)}
    assert learned_return("ppo", MEMORY, task, network, 2, hyperparameters=hyperparameters) >= 0.9


def from_camera_demos(trainer, actions, policy):
    kwargs = {"actions": actions, "cameras": 1, "size": 20}
    demotools.record(CAMERA, "e.demo", policy, 30, seed=0, env_kwargs=kwargs)
    gail = {"demo_path": "e.demo", "use_actions": True, "network_settings": {"hidden_units": 32}}
    cloning = {"demo_path": "e.demo", "strength": 0.5, "pretrain_updates": 200}
    return learned_return(
        trainer,
        CAMERA,
        kwargs,
        steps=0.3,
        reward_signals={"gail": gail},
        behavioral_cloning=cloning,
    )


@cells(FIRST[:2])
def test_bc_and_gail_from_camera_demos(trainer, actions):
    assert from_camera_demos(trainer, actions, "expert") >= 0.9


def test_control_with_random_camera_demos():
    assert from_camera_demos("ppo", "hybrid", "random") < 0.6


@pytest.mark.parametrize(("memory", "low", "high"), [(2, 0.9, 1), (None, -1, 0.3)])
def test_cloning_remembers_across_chunks(memory, low, high):
    """A chunk of 2 steps from blank memory would see the cue or act on it, but never both."""
    demotools.record(MEMORY, "e.demo", "expert", 40, seed=0)
    network = {"memory": memory and {"memory_size": 32, "sequence_length": memory}}
    settings = config(
        "bc", network_settings=network, behavioral_cloning={"demo_path": "e.demo"}, max_steps=400
    )
    run = demotools.train(settings, run_id="run", seed=0)
    assert (
        low
        <= demotools.evaluate(run["folder"], MEMORY, 100, seed=1, agents=7)["mean_return"]
        <= high
    )
