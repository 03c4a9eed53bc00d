"""demotools turns demonstrations into agents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from demotools.envs.tasks.registration import register_tasks
from demotools.errors import DemotoolsError

if TYPE_CHECKING:
    from bc.clone import clone
    from bc.dagger import dagger
    from demotools.config.rewards import RewardSettings
    from demotools.config.values import Settings
    from demotools.data.assessment.comparison import compare
    from demotools.data.buffer import demo_to_buffer
    from demotools.data.conversion import convert
    from demotools.data.demonstrations import Demonstrations
    from demotools.data.editing.edit import edit
    from demotools.data.editing.repair import repair
    from demotools.data.editing.selection import merge, select, split
    from demotools.data.loading import load
    from demotools.data.summary import inspect
    from demotools.data.validation import validate
    from demotools.episode import Ending, Episode
    from demotools.format.framing import write_delimited
    from demotools.format.generated.demo_pb2 import (
        AgentInfoActionPairProto,
        BrainParametersProto,
        DemonstrationMetaProto,
    )
    from demotools.format.reader import load_demonstration
    from demotools.format.writer import write_demo
    from demotools.policy.encoders.base import ObservationEncoder
    from demotools.policy.heads.base import Action, ActionDistribution, ActionHead, DistributionHead
    from demotools.policy.registry import register_action_head, register_encoder
    from demotools.quickstart import run_quickstart
    from demotools.report.api import write_report
    from demotools.report.verdict import judge
    from demotools.rl.interfaces import OnlineTrainer, RewardSignal, Trainer
    from demotools.rl.windows import WindowDataset
    from demotools.rollout.agent import Agent, load_policy
    from demotools.rollout.api import evaluate, record
    from demotools.rollout.recording.wrappers import DemoRecorder
    from demotools.spec import ActionBuffers, ActionSpec, BehaviorSpec, ObservationSpec
    from demotools.training.api import train
    from demotools.training.callbacks import Progress
    from demotools.training.export import export

__version__ = "0.2.0"

__all__ = [
    "Action",
    "ActionBuffers",
    "ActionDistribution",
    "ActionHead",
    "ActionSpec",
    "Agent",
    "AgentInfoActionPairProto",
    "BehaviorSpec",
    "BrainParametersProto",
    "DemoRecorder",
    "DemonstrationMetaProto",
    "Demonstrations",
    "DemotoolsError",
    "DistributionHead",
    "Ending",
    "Episode",
    "ObservationEncoder",
    "ObservationSpec",
    "OnlineTrainer",
    "Progress",
    "RewardSettings",
    "RewardSignal",
    "Settings",
    "Trainer",
    "WindowDataset",
    "clone",
    "compare",
    "convert",
    "dagger",
    "demo_to_buffer",
    "edit",
    "evaluate",
    "export",
    "inspect",
    "judge",
    "load",
    "load_demonstration",
    "load_policy",
    "merge",
    "record",
    "register_action_head",
    "register_encoder",
    "repair",
    "run_quickstart",
    "select",
    "split",
    "train",
    "validate",
    "write_delimited",
    "write_demo",
    "write_report",
]

# Imported on first use, so that reading a file never waits for torch.
_NAMES_BY_MODULE = {
    "config.rewards": ["RewardSettings"],
    "config.values": ["Settings"],
    "data.assessment.comparison": ["compare"],
    "data.conversion": ["convert"],
    "data.editing.edit": ["edit"],
    "data.editing.repair": ["repair"],
    "data.editing.selection": ["merge", "select", "split"],
    "data.summary": ["inspect"],
    "data.validation": ["validate"],
    "data.demonstrations": ["Demonstrations"],
    "data.loading": ["load"],
    "episode": ["Ending", "Episode"],
    "data.buffer": ["demo_to_buffer"],
    "format.framing": ["write_delimited"],
    "format.generated.demo_pb2": [
        "AgentInfoActionPairProto",
        "BrainParametersProto",
        "DemonstrationMetaProto",
    ],
    "format.reader": ["load_demonstration"],
    "format.writer": ["write_demo"],
    "rl.windows": ["WindowDataset"],
    "rollout.agent": ["Agent", "load_policy"],
    "training.callbacks": ["Progress"],
    "rollout.api": ["evaluate", "record"],
    "policy.encoders.base": ["ObservationEncoder"],
    "policy.heads.base": ["Action", "ActionDistribution", "ActionHead", "DistributionHead"],
    "policy.registry": ["register_action_head", "register_encoder"],
    "quickstart": ["run_quickstart"],
    "rollout.recording.wrappers": ["DemoRecorder"],
    "report.api": ["write_report"],
    "report.verdict": ["judge"],
    "rl.interfaces": ["OnlineTrainer", "RewardSignal", "Trainer"],
    "spec": ["ActionBuffers", "ActionSpec", "BehaviorSpec", "ObservationSpec"],
    "training.api": ["train"],
    "training.export": ["export"],
}


def __getattr__(name: str) -> Any:
    if name in ("clone", "dagger"):
        plugins = import_module(f"{__name__}.plugins")
        return plugins.load_plugin(plugins.FUNCTIONS, name)
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


register_tasks()
