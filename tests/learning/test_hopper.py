import pytest
from demonstrators import mujoco_expert
from support import SHARED, needs_shared

import demotools

pytestmark = pytest.mark.long

EXPERT_RETURN, RANDOM_RETURN = 3729, 31


@needs_shared
def test_record_train_and_evaluate_on_hopper():
    pytest.importorskip("mujoco")

    def score(policy):
        demotools.record("Hopper-v5", "expert.demo", policy, 4, seed=0, force=True)
        config = SHARED / "benchmarks/ppo_gail_bc.yaml"
        run = demotools.train(config, "Hopper-v5", "run", seed=0, force=True)
        result = demotools.evaluate(run["folder"], "Hopper-v5", 10, seed=99, agents=10)
        return (result["mean_return"] - RANDOM_RETURN) / (EXPERT_RETURN - RANDOM_RETURN)

    assert score(mujoco_expert(SHARED / "experts/Hopper.npz")) >= 0.9
    assert score("random") < 0.2
