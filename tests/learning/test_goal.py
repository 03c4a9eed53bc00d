"""PPO and SAC learn the 1-D task with each kind of action, and their controls do not."""

import pytest
from support import config

import demotools

pytestmark = pytest.mark.long

TRAINERS = pytest.mark.parametrize("trainer", ["ppo", "sac"])
TASKS = pytest.mark.parametrize(
    "task", ["Goal1DContinuous-v0", "Goal1DDiscrete-v0", "Goal1DHybrid-v0"]
)
STEPS = {"ppo": 30_000, "sac": 8000}
HYBRID = "Goal1DHybrid-v0"


def learned_return(trainer, task, **settings):
    run = demotools.train(
        config(trainer, **{"max_steps": STEPS[trainer]} | settings), task, "run", seed=1, force=True
    )
    return demotools.evaluate(run["folder"], task, 100, seed=99, agents=20)["mean_return"]


def gail(**options):
    return {
        "gail": {
            "demo_path": "e.demo",
            "use_actions": True,
            "learning_rate": 3e-3,
            "network_settings": {"hidden_units": 32},
        }
        | options
    }


CLONING = {"demo_path": "e.demo", "strength": 0.5, "pretrain_updates": 300}


def contrarian(observation):
    _, goal, lamp = observation
    return [-0.9 * goal], [int(lamp > 0)]


@TRAINERS
@TASKS
def test_from_reward_alone(trainer, task):
    exploring = {"init_entcoef": 1.0} if trainer == "sac" else {}  # ML-Agents' default.
    assert learned_return(trainer, task, hyperparameters=exploring) >= 0.9


@TRAINERS
def test_control_with_the_reward_inverted(trainer):
    assert learned_return(trainer, HYBRID, reward_signals={"extrinsic": {"strength": -1}}) < 0


@TRAINERS
@TASKS
def test_from_bc_and_gail_with_the_reward_off(trainer, task):
    demotools.record(task, "e.demo", "expert", 20, seed=0)
    assert learned_return(trainer, task, reward_signals=gail(), behavioral_cloning=CLONING) >= 0.9


@TRAINERS
def test_control_with_a_bad_expert(trainer):
    demotools.record(HYBRID, "e.demo", contrarian, 20, seed=0)
    assert learned_return(trainer, HYBRID, reward_signals=gail(), behavioral_cloning=CLONING) < 0


@pytest.mark.parametrize(
    ("trainer", "options"),
    [("ppo", {}), ("sac", {}), ("ppo", {"use_actions": False}), ("ppo", {"use_vail": True})],
)
def test_from_gail_alone(trainer, options):
    # GAIL also imitates how often each goal and lamp occur, and 20 episodes are lopsided in that.
    task = HYBRID if options.get("use_actions", True) else "Goal1DContinuous-v0"  # Keys are unseen.
    demotools.record(task, "e.demo", "expert", 100, seed=0)
    assert learned_return(trainer, task, reward_signals=gail(**options)) >= 0.9


def test_control_for_gail_alone_with_a_bad_expert():
    demotools.record(HYBRID, "e.demo", contrarian, 20, seed=0)
    assert learned_return("ppo", HYBRID, reward_signals=gail()) < 0


@TRAINERS
def test_reward_can_still_improve_on_a_flawed_clone(trainer):
    def dawdler(observation):
        return [0.1 * observation[1]]

    task, cloning = "Goal1DContinuous-v0", CLONING | {"steps": 1000}
    assert demotools.record(task, "e.demo", dawdler, 20, seed=0)["mean_return"] == 0
    steps = max(STEPS[trainer], 12_000)  # SAC's tie to the clone makes it slower than from scratch.
    assert learned_return(trainer, task, behavioral_cloning=cloning, max_steps=steps) >= 0.9
