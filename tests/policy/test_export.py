"""What Unity demands of a model. Nothing here runs in Unity itself."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium import spaces
from networks import (
    BUILDS,
    MIXTURE,
    TANH,
    VECTOR,
    decisions,
    played,
    policy_of,
)
from support import (
    REAL_DEMOS,
    SHARED,
    config,
    needs_shared,
    run_cli,
    run_python,
)
from toys import Toy

import demotools
from demotools import ActionSpec, DemotoolsError, ObservationSpec
from demotools.policy.onnx import export
from demotools.policy.onnx.model import OnnxModel
from demotools.rollout.actors import OnnxActor
from demotools.rollout.policy_actor import PolicyActor

# From the "Supported ONNX operators" page of the Sentis manual.
SENTIS_OPERATORS = """
    Abs Add ArgMax Atanh AveragePool Cast Clip Concat Constant Conv Div Equal Exp Expand Flatten
    Gather Gemm
    Greater Identity LeakyRelu Less Log LogSoftmax LSTM MatMul Max MaxPool Min Mul Multinomial Neg
    Pow RandomNormalLike RandomUniformLike ReduceMax ReduceMean ReduceSum ReduceSumSquare Relu
    Reshape Shape Sigmoid Sign Slice Softmax Split Sqrt Squeeze Sub Tanh Tile Transpose Unsqueeze
    Where
"""
REAL_MODELS = SHARED / "real/onnx"


@pytest.mark.parametrize("build", BUILDS)
def test_an_export_plays_as_torch_does_within_unitys_limits(build):
    sensors, options = BUILDS[build]
    policy = policy_of(sensors, **options)
    content = export.checked_onnx(policy, build)
    actor = OnnxActor(OnnxModel(content, build), deterministic=True)
    reference = PolicyActor(policy, deterministic=True)
    for step in range(7):
        asked = decisions(policy.spec, 5, seed=step)
        actual, expected = actor.act(asked), reference.act(asked)
        np.testing.assert_allclose(actual.continuous, expected.continuous, atol=1e-4)
        np.testing.assert_array_equal(actual.discrete, expected.discrete)
        remembered = (each.states.get(asked.agent_ids) for each in (actor, reference))
        np.testing.assert_allclose(*remembered, atol=1e-4)

    model = onnx.load_from_string(content)
    onnx.checker.check_model(model, full_check=True)
    assert [(each.domain, each.version) for each in model.opset_import] == [("", 9)]
    assert {node.op_type for node in model.graph.node} <= set(SENTIS_OPERATORS.split())
    assert all(np.isfinite(values).all() for values in on_zeros(content).values())


@pytest.mark.parametrize("options", [{}, {"head": TANH}, {"head": MIXTURE}])
def test_sampled_outputs_follow_the_policy_and_its_masks(options):
    policy = policy_of([VECTOR], **options)
    asked = decisions(policy.spec, 20_000)
    asked.observations[0][:] = asked.observations[0][0]
    asked.action_masks[:] = [True, False, True, True, True, True]
    actor = OnnxActor(OnnxModel(export.checked_onnx(policy, "x"), "x"), deterministic=False)
    ours, torchs = (
        np.hstack([actions.continuous, actions.discrete])
        for actions in (actor.act(asked), played(policy, asked, deterministic=False))
    )
    np.testing.assert_allclose(ours.mean(axis=0), torchs.mean(axis=0), atol=0.03)
    np.testing.assert_allclose(ours.std(axis=0), torchs.std(axis=0), atol=0.03)
    assert set(ours[:, 2]) == {0, 2}


def on_zeros(content):
    session = onnxruntime.InferenceSession(content)
    zeros = {each.name: np.zeros([1, *each.shape[1:]], "f4") for each in session.get_inputs()}
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, zeros), strict=True))


def interface(content):
    """Names, types, shapes and constants. A free dimension is None, whatever its name."""
    graph, outputs = onnx.load_from_string(content).graph, on_zeros(content)

    def described(value):
        tensor = value.type.tensor_type
        shape = [dimension.dim_value or None for dimension in tensor.shape.dim]
        if value.name in outputs:  # ML-Agents leaves some of these undeclared.
            shape = outputs[value.name].shape
        is_constant = value.name.endswith(("_number", "_size", "_shape"))
        return tensor.elem_type, shape, outputs[value.name].tolist() if is_constant else None

    return {value.name: described(value) for value in [*graph.input, *graph.output]}


@needs_shared
@pytest.mark.parametrize(
    ("demo", "model"), [("bolasDemo3", "Bolas_2"), ("MoveToGoal_0", "LogisticsRobotOnnx")]
)
def test_a_clones_interface_equals_that_of_the_projects_own_model(demo, model):
    (report,) = demotools.clone(REAL_DEMOS / f"{demo}.demo", "c", updates=5)["behaviors"].values()
    ours, theirs = Path(report["model"]), REAL_MODELS / f"{model}.onnx"
    assert list(interface(ours.read_bytes()).items()) == list(
        interface(theirs.read_bytes()).items()
    )


@needs_shared
def test_a_recurrent_interface_agrees_with_hallways():
    sensors = [ObservationSpec((105,)), ObservationSpec((3,))]
    policy = policy_of(sensors, ActionSpec(0, (5,)), memory={})
    ours = interface(export.checked_onnx(policy, "x", "barracuda"))  # That model's own runtime.
    del ours["deterministic_discrete_actions"]  # Newer than that model.
    assert ours == interface((REAL_MODELS / "Hallway.onnx").read_bytes())


@needs_shared
@pytest.mark.parametrize("path", sorted(REAL_MODELS.glob("*.onnx")), ids=lambda path: path.stem)
def test_ml_agents_models_play_and_record(path):
    spec = OnnxModel.read(path, 0).spec

    class EpisodeRunner(Toy):
        observation_space = spaces.Tuple(
            spaces.Box(0, 255, shape, np.uint8) if len(shape) == 3 else spaces.Box(-1, 1, shape)
            for shape in spec.observation_shapes
        )
        action_space = spaces.Tuple(
            [spaces.Box(-1, 1, (spec.action_spec.continuous_size,))]
            + [spaces.Discrete(size) for size in spec.action_spec.discrete_branches]
        )

        def observe(self):
            return self.observation_space.sample()

    assert demotools.record(EpisodeRunner, "x.demo", path, 3, agents=3, seed=0)["steps"] == 30
    assert demotools.load("x.demo").spec.fits(spec)
    with pytest.raises(DemotoolsError, match="<- differs"):
        demotools.evaluate(path, "CartPole-v1")


def test_a_run_ends_with_a_model_that_plays_without_torch():
    task = "Goal1DHybrid-v0"
    demotools.record(task, "e.demo", "expert", 20, seed=0)
    cloned = run_cli("clone", "e.demo", "--run-id", "c", "--updates", 200)
    assert str(Path("results/c/Goal1DHybrid.onnx")) in cloned.stdout
    assert run_cli("export", "results/c", "-o", "m.onnx").exit_code == 0
    assert Path("m.onnx").read_bytes() == Path("results/c/Goal1DHybrid.onnx").read_bytes()
    assert "--force" in run_cli("export", "results/c", "-o", "m.onnx").stderr
    code = f"""
        import sys, demotools
        print(demotools.evaluate("m.onnx", "{task}", 20)["mean_return"], "torch" in sys.modules)
    """
    assert run_python(code).stdout == "1.0 False\n"

    Path("results/c/mine.onnx").write_text("mine")
    demotools.train(config(max_steps=512), task, "c", force=True)
    assert {path.name for path in Path("results/c").glob("*.onnx")} == {"Task.onnx", "mine.onnx"}


def test_a_run_that_cannot_be_exported_says_so_before_it_trains(monkeypatch, caplog):
    class Watchful(Toy):
        def outcome(self, action):
            assert "no .onnx file" in caplog.text
            return 0.0, False

    monkeypatch.setattr(export, "MAX_MODEL_BYTES", 100)
    assert (
        demotools.train(config(max_steps=16), Watchful, "r")["behaviors"]["Task"]["model"] is None
    )
    assert Path("results/r/Task/checkpoint.pt").exists()


def test_an_export_that_differs_from_its_policy_is_refused(monkeypatch):
    other = export.policy_graph(policy_of([VECTOR], normalize=False))
    monkeypatch.setattr(export, "policy_graph", lambda *_: other)
    with pytest.raises(DemotoolsError, match="outputs are off by"):
        export.checked_onnx(policy_of([VECTOR]), "x")


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "is damaged"), (b"not a model", "is damaged"), (b"version https://git-lfs", "lfs pull")],
)
def test_a_file_that_is_no_model(content, message):
    Path("m.onnx").write_bytes(content)
    result = run_cli("eval", "m.onnx", "--env", "CartPole-v1")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert "m.onnx" in result.stderr and message in result.stderr
