"""What several test modules share."""

import os
import socket
import subprocess
import sys
import textwrap
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from click.testing import CliRunner

import demotools
from demotools.cli import main
from demotools.format.generated import demo_pb2 as pb
from demotools.format.specs import brain_parameters

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
REAL_DEMOS = SHARED / "real" / "demos"
needs_shared = pytest.mark.skipif(not REAL_DEMOS.is_dir(), reason="../shared is absent")


def run_cli(*words):
    """Run a command in this process. The result has exit_code, stdout and stderr."""
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def run_python(code, *words, **options):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, **{"timeout": 120} | options)


def start_cli(*words):
    command = [sys.executable, "-m", "demotools", *map(str, words)]
    options = {
        "env": os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [ROOT / "tests", ROOT]))},
        "text": True,
    }
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


def pair(observation, continuous=(), discrete=(), **info):
    """A record with one vector sensor, or with a list of ready sensors."""
    record = pb.AgentInfoActionPairProto(agent_info=pb.AgentInfoProto(**info))
    if observation and isinstance(observation[0], pb.ObservationProto):
        record.agent_info.observations.extend(observation)
    else:
        record.agent_info.observations.append(sensor(observation))
    record.action_info.continuous_actions.extend(continuous)
    record.action_info.discrete_actions.extend(discrete)
    return record


def sensor(values, shape=None, **fields):
    data = pb.ObservationProto.FloatData(data=values)
    return pb.ObservationProto(shape=shape or [len(values)], float_data=data, **fields)


def write_pairs(path, pairs, continuous=0, branches=(), name="Test"):
    brain = brain_parameters(name, demotools.ActionSpec(continuous, branches))
    demotools.write_demo(path, pb.DemonstrationMetaProto(), brain, pairs)
    return Path(path)


def config(trainer="ppo", **settings):
    """A small, quick config. Nested settings are merged into its own."""
    hyperparameters = {
        "ppo": {"batch_size": 128, "buffer_size": 512, "learning_rate": 2e-3, "beta": 0.02},
        "sac": {
            "batch_size": 64,
            "learning_rate": 3e-3,
            "steps_per_update": 4,
            "init_entcoef": 0.02,
            "buffer_init_steps": 200,
        },
        "bc": {},
        "residual": {},
    }[trainer.replace("poca", "ppo")] | settings.pop("hyperparameters", {})
    network = {"hidden_units": 32} | settings.pop("network_settings", {})
    behavior = {"trainer_type": trainer, "hyperparameters": hyperparameters}
    return {"behaviors": {"Task": behavior | {"network_settings": network} | settings}}


def saved_state(run, part="state", behavior="*"):
    """A part of the run's checkpoint. The state has the policy's weights too, under `policy.`."""
    import torch

    (path,) = Path(run["folder"]).glob(f"{behavior}/checkpoint.pt")
    content = torch.load(path, weights_only=True)
    weights = {f"policy.{name}": value for name, value in content["policy"]["weights"].items()}
    return content[part] | (weights if part == "state" else {})


def flat_tensors(tree, prefix=""):
    """Every tensor in nested dicts, by its path."""
    if isinstance(tree, dict):
        parts = (flat_tensors(value, f"{prefix}/{key}".lstrip("/")) for key, value in tree.items())
        return {name: value for part in parts for name, value in part.items()}
    return {prefix: tree} if hasattr(tree, "numel") else {}


def saved_policy(run):
    from demotools.policy.io import load_policy_file

    (path,) = Path(run["folder"]).glob("*/policy.pt")
    return load_policy_file(path).policy


def scalars(run, behavior="*"):
    """A run's TensorBoard scalars, as tag -> [(step, value), ...]."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    (folder,) = (path.parent for path in Path(run["folder"]).glob(f"{behavior}/checkpoint.pt"))
    events = EventAccumulator(str(folder)).Reload()
    return {
        tag: [(event.step, event.value) for event in events.Scalars(tag)]
        for tag in events.Tags()["scalars"]
    }


def trainer_for(settings, env, run=None):
    """The trainer that a run would build, or with `run` the one that it left."""
    import numpy as np
    import torch

    from demotools.config.loading import load_config
    from demotools.envs.factory import EnvFactory
    from demotools.rollout.rollout_worker import BehaviorInfo
    from demotools.training.behavior import Behavior, resumed_behavior
    from demotools.training.checkpoint import Checkpoint
    from demotools.training.demo_cache import DemoCache
    from demotools.training.stages import new_trainer

    torch.manual_seed(0)
    start = run and Checkpoint.read(next(Path(run["folder"]).glob("*/checkpoint.pt")))
    (section,) = load_config(settings).behaviors.values()
    (spec,) = EnvFactory.of(env).open().behavior_specs.values()
    described = "Task", section, BehaviorInfo(spec, None, None)
    behavior = resumed_behavior(*described, start) if start else Behavior(*described)
    return new_trainer(behavior, DemoCache(torch.device("cpu")), np.random.default_rng(0))


def free_port():
    """The first of a few that are free. Below the range from which the system lends its own."""
    first = 20_000 + 500 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    for port in range(first, first + 500, 4):
        with suppress(OSError), ExitStack() as held:
            for each in range(port, port + 4):
                held.enter_context(socket.create_server(("127.0.0.1", each)))
            return port
    raise AssertionError("no free port")


def is_running(pid):
    """A zombie is not: in a container, nothing may ever collect it."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")
