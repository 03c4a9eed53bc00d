"""demotools turns demonstrations into agents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from demotools.envs.tasks.registration import register_tasks
from demotools.errors import DemotoolsError

if TYPE_CHECKING:
    from bc.dagger import dagger
    from demotools.config.behavior import RewardSettings
    from demotools.data.conversion import convert
    from demotools.data.editing.edit import edit
    from demotools.data.editing.repair import repair
    from demotools.data.editing.selection import merge, select, split
    from demotools.data.summary import inspect
    from demotools.data.validation import validate
    from demotools.episode import Demonstrations, Ending, Episode
    from demotools.format.buffer import demo_to_buffer
    from demotools.format.framing import write_delimited
    from demotools.format.generated.demo_pb2 import (
        AgentInfoActionPairProto,
        BrainParametersProto,
        DemonstrationMetaProto,
    )
    from demotools.format.reader import load, load_demonstration
    from demotools.format.writer import write_demo
    from demotools.quickstart import run_quickstart
    from demotools.report.api import write_report
    from demotools.rl.interfaces import RewardSignal
    from demotools.rollout.api import evaluate, record
    from demotools.rollout.recording.wrappers import DemoRecorder
    from demotools.spec import ActionBuffers, ActionSpec, BehaviorSpec, ObservationSpec
    from demotools.training.api import clone, train
    from demotools.training.exporting import export

__all__ = [
    "ActionBuffers",
    "ActionSpec",
    "AgentInfoActionPairProto",
    "BehaviorSpec",
    "BrainParametersProto",
    "DemoRecorder",
    "DemonstrationMetaProto",
    "Demonstrations",
    "DemotoolsError",
    "Ending",
    "Episode",
    "ObservationSpec",
    "RewardSettings",
    "RewardSignal",
    "clone",
    "convert",
    "dagger",
    "demo_to_buffer",
    "edit",
    "evaluate",
    "export",
    "inspect",
    "load",
    "load_demonstration",
    "merge",
    "record",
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
    "config.behavior": ["RewardSettings"],
    "data.conversion": ["convert"],
    "data.editing.edit": ["edit"],
    "data.editing.repair": ["repair"],
    "data.editing.selection": ["merge", "select", "split"],
    "data.summary": ["inspect"],
    "data.validation": ["validate"],
    "episode": ["Demonstrations", "Ending", "Episode"],
    "format.buffer": ["demo_to_buffer"],
    "format.framing": ["write_delimited"],
    "format.generated.demo_pb2": [
        "AgentInfoActionPairProto",
        "BrainParametersProto",
        "DemonstrationMetaProto",
    ],
    "format.reader": ["load", "load_demonstration"],
    "format.writer": ["write_demo"],
    "rollout.api": ["evaluate", "record"],
    "quickstart": ["run_quickstart"],
    "rollout.recording.wrappers": ["DemoRecorder"],
    "report.api": ["write_report"],
    "rl.interfaces": ["RewardSignal"],
    "spec": ["ActionBuffers", "ActionSpec", "BehaviorSpec", "ObservationSpec"],
    "training.api": ["clone", "train"],
    "training.exporting": ["export"],
}


def __getattr__(name: str) -> Any:
    if name == "dagger":
        plugins = import_module(f"{__name__}.plugins")
        return plugins.load_plugin(plugins.FUNCTIONS, name)
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


register_tasks()
