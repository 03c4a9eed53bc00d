"""What was found on Unity's runtimes, as rules about the graph and against `unity_model`."""

from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from networks import BUILDS, CHUNKS, ENTITIES, GRAY, KEYS, MEMORY, VECTOR, decisions, policy_of
from support import pair, run_cli, sensor, write_pairs
from unity_model import ModelRunner

import demotools
from demotools import ActionSpec
from demotools.policy.onnx.export import checked_onnx
from demotools.rollout.policy_actor import PolicyActor

BARRACUDA_OPERATORS = """
    Abs Add ArgMax Atanh Cast Clip Concat Conv Div Equal Exp Gemm Greater Identity LeakyRelu Less
    MatMul MaxPool Mul Multinomial RandomNormalLike ReduceMax ReduceMean ReduceSum Relu Reshape
    Sigmoid Slice Softmax Sqrt Sub Tanh Transpose AveragePool
"""
EQUAL_CONSTANTS = {
    "three actions, as the version": ([VECTOR], {"actions": ActionSpec(3, (3,)), "head": CHUNKS}),
    "as many actions as memory": ([VECTOR], MEMORY | {"actions": ActionSpec(12)}),
}
STATEFUL = {
    "keys": ([VECTOR], {"head": KEYS}),
    "history": ([VECTOR, GRAY], {"extra": {"history": 2}}),
    "chunks": ([VECTOR, ENTITIES], {"head": CHUNKS}),
    "memory": ([ENTITIES, GRAY, VECTOR], MEMORY),
    "held residual": BUILDS["held residual"],
}


@pytest.mark.parametrize("runtime", [None, "barracuda"])
@pytest.mark.parametrize("build", BUILDS | EQUAL_CONSTANTS)
def test_a_graph_keeps_to_what_every_runtime_imports(build, runtime):
    sensors, options = (BUILDS | EQUAL_CONSTANTS)[build]
    graph = onnx.load_from_string(checked_onnx(policy_of(sensors, **options), build, runtime)).graph
    assert {node.op_type for node in graph.node} <= set(BARRACUDA_OPERATORS.split())
    # Sentis 2.1.0 merges equal nodes, and then fails on two outputs of one node.
    outputs = {each.name for each in graph.output}
    last = Counter((n.op_type, *n.input) for n in graph.node if n.output[0] in outputs)
    assert max(last.values()) == 1


def wrong_decisions(policy, content, runtime, agents, period=5):
    """Agents decide in turn, and end at random steps. Each must act as if it were alone."""
    unity, rng, wrong = ModelRunner(content, runtime), np.random.default_rng(0), 0
    alone = [PolicyActor(policy, deterministic=True) for _ in range(agents)]
    for step in range(30 * period):
        requests, expected = [], {}
        for agent, actor in enumerate(alone):
            asked = decisions(policy.spec, 1, seed=step * agents + agent)
            if rng.random() < 0.05:
                requests.append((agent, None, asked.action_masks[0]))
                actor.states.reset(asked.agent_ids)
            if step % period == agent % period:
                actions = actor.act(asked)
                expected[len(requests)] = np.append(actions.continuous, actions.discrete)
                seen = [rows[0] for rows in asked.observations]
                requests.append((agent, seen, asked.action_masks[0]))
        if requests:
            played = unity.decide(requests)
            wrong += sum(not np.allclose(played[i], own, atol=1e-3) for i, own in expected.items())
    return wrong


@pytest.mark.parametrize("agents", [1, 3])
@pytest.mark.parametrize("build", STATEFUL)
def test_each_episode_starts_clean_on_every_runtime(build, agents):
    policy = policy_of(STATEFUL[build][0], **STATEFUL[build][1])
    policy.config.sampled_export = False
    for runtime in ("sentis", "barracuda"):
        for made_for in (None, runtime):
            content = checked_onnx(policy, build, made_for)
            assert wrong_decisions(policy, content, runtime, agents) == 0


def test_control_inputs_that_are_not_padded_leak_on_sentis_between_decisions():
    policy = policy_of([VECTOR], **MEMORY)
    unpadded = checked_onnx(policy, "x", "barracuda")
    assert wrong_decisions(policy, unpadded, "sentis", 1) > 10
    assert wrong_decisions(policy, unpadded, "sentis", 1, period=1) == 0


def test_a_buffers_default_graph_is_right_on_both_runtimes_and_each_other_on_its_own():
    policy, runtimes = policy_of([ENTITIES, VECTOR]), ("sentis", "barracuda")
    is_right = {
        made_for: [
            not wrong_decisions(policy, checked_onnx(policy, "x", made_for), runtime, 2)
            for runtime in runtimes
        ]
        for made_for in (None, *runtimes)
    }
    assert is_right == {None: [True, True], "sentis": [True, False], "barracuda": [False, True]}


@pytest.mark.parametrize(
    ("image", "runtime"), [([], None), ([2, 2, 1], None), ([1, 2, 2], "sentis")]
)
def test_only_a_recording_past_package_2_chooses_the_runtime(image, runtime):
    seen = [sensor([1, 2, 3, 4, 0, 0], [3, 2], dimension_properties=[4, 1])]
    seen += [sensor([0.5], [1, 1, 1], dimension_properties=image)] * bool(image)
    write_pairs("e.demo", [pair(seen, [0.5])] * 4, continuous=1, name="Test?team=0")
    (report,) = demotools.clone("e.demo", "c", updates=2)["behaviors"].values()
    contents = {name: Path(path).read_bytes() for name, path in report["models"].items()}
    assert report["runtime"] == runtime and contents["sentis"] != contents["barracuda"]
    buffer = onnx.load(report["model"]).graph.input[0].type.tensor_type.shape.dim
    assert [each.dim_value for each in buffer[1:]] == ([3, 2] if runtime else [1, 3, 2])
    assert "m.barracuda.onnx" in run_cli("export", "results/c", "-o", "m.onnx").stdout
    demotools.export("results/c", "one.onnx", runtime="barracuda")
    assert [path.read_bytes() for path in Path().glob("one*")] == [contents["barracuda"]]


def test_clone_and_export_tell_what_to_set_in_the_inspector():
    seen = [
        sensor([0.5] * 6, [3, 2], dimension_properties=[4, 1], name="Enemies"),
        sensor([1.0] * 12, name="StackingSensor_size3_VectorSensor_size4"),
    ]
    write_pairs("e.demo", [pair(seen, [0.5], [1, 0])] * 4, 1, (3, 2), "Kart?team=0")
    cloned = run_cli("clone", "e.demo", "--run-id", "c", "--updates", 2, "--history", 2).stdout
    for text in (cloned, run_cli("export", "results/c", "-o", "m.onnx").stdout):
        lines = {" ".join(line.split()) for line in text.splitlines()}
        assert lines >= {
            "Behavior Name Kart",
            "Sensor 0 Enemies: Max Num Observables 3, Observable Size 2",
            "Vector Observation Space Size 4, Stacked Vectors 3",
            "Continuous Actions 1",
            "Discrete Branches 2, of sizes [3, 2]",
            "Deterministic Inference on or off",
        }
        assert (
            "looks back 2 of those decisions" in text and "shape of Enemies, VectorSensor" in text
        )
    settings = demotools.export("results/c", "m.onnx", force=True)["inspector"]
    assert settings["model_bytes"] == Path("m.onnx").stat().st_size
    assert settings["seconds_per_decision"] > 0
