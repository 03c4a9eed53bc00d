"""A Ray cluster of a head and two nodes, each with its own processes, on loopback."""

import os
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import yaml
from support import ROOT, config, run_python, saved_state

import demotools
from demotools.rollout.workers.ray_actors import _started

# In a process of its own, since Ray reads its variables on import.
TRAIN_AND_KILL_A_NODE = """
    import sys
    from pathlib import Path
    from ray.cluster_utils import Cluster
    from support import start_cli, wait_until

    cluster = Cluster(True, head_node_args={"num_cpus": 0, "include_dashboard": False})
    try:
        nodes = [cluster.add_node(num_cpus=1) for _ in range(2)]
        options = ["--env", "toys:Traced-v0", "--num-envs", 2, "--agents", 8, "--seed", 1]
        trainer = start_cli("train", "c.yaml", "--run-id", "r", *options, "--ray", cluster.address)
        try:
            wait_until(Path("results/r/Task/checkpoint.pt").exists)
            cluster.remove_node(nodes[0], allow_graceful=False)
            print(trainer.communicate(timeout=200)[1])
        finally:
            trainer.kill()
    finally:
        cluster.shutdown()
    sys.exit(trainer.returncode)
"""


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="Ray has several nodes only on Linux")
def test_a_run_learns_although_a_node_dies_and_no_cpu_is_spare():
    Path("c.yaml").write_text(yaml.safe_dump(config(max_steps=30_000, checkpoint_interval=2000)))
    Path("ray_bootstrap_config.yaml").write_text("{}")  # See `ray_actors._start_local`.
    variables = os.environ | {
        "HOME": str(Path.cwd()),
        "PYTHONPATH": os.pathsep.join(map(str, [ROOT / "tests", ROOT])),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    result = run_python(TRAIN_AND_KILL_A_NODE, env=variables, timeout=360)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "A Ray actor was lost" in result.stdout
    assert len(list(Path("pids").iterdir())) == 3
    assert saved_state({"folder": "results/r"})["_extra_state"]["steps"] >= 30_000
    assert demotools.evaluate("results/r", "Goal1DHybrid-v0", 100, seed=0)["mean_return"] >= 0.9


def test_an_actor_that_is_placed_on_a_dead_node_is_placed_again():
    class Lost(Exception):
        pass

    def get(node):
        if node == "dead":
            raise Lost

    killed = []
    actors = [Mock(**{"ping.remote.return_value": node}) for node in ("dead", "live")]
    ray = Mock(get=get, kill=killed.append, **{"exceptions.RayActorError": Lost})
    assert _started(ray, iter(actors).__next__) is actors[1] and killed == actors[:1]
