"""The layouts of ML-Agents 0.18 and earlier, restated in today's."""

from typing import Any

from demotools.config.behavior import BehaviorSettings
from demotools.config.messages import problem, suggestion
from demotools.config.networks import NetworkSettings
from demotools.config.trainers import HYPERPARAMETERS
from demotools.config.values import lower_case

Section = dict[Any, Any]

_MEMORY_KEYS = ("sequence_length", "memory_size")
_CURIOSITY_KEYS = {"curiosity_strength": "strength", "curiosity_enc_size": "encoding_size"}
_MOVED_KEYS = ("trainer", "use_recurrent", "use_curiosity", "gamma", "demo_path")
_RETIRED_KEYS = (
    *("batches_per_epoch", "train_interval", "num_update", "reward_signal_num_update"),
    *("summary_path", "model_path", "output_path", "brain_to_imitate"),
)
_OWN_KEYS = (*BehaviorSettings.model_fields, "pretraining")
_TRAINER_KEYS = {key for model in HYPERPARAMETERS.values() for key in model.model_fields}
_FLAT_KEYS = sorted(
    {*_MEMORY_KEYS, *_CURIOSITY_KEYS, *_MOVED_KEYS, *_RETIRED_KEYS, *_OWN_KEYS, *_TRAINER_KEYS}
    | set(NetworkSettings.model_fields)
)


def is_flat(data: Any) -> bool:
    """Before 0.17, each behavior was a top-level section of unnested keys."""
    if not isinstance(data, dict) or {"behaviors", "default_settings"} & set(data):
        return False
    return "default" in data or any(
        isinstance(section, dict) and "trainer" in section for section in data.values()
    )


def from_flat(data: Section) -> tuple[Section, list[str]]:
    """The config, and the places of its keys that have no effect.

    A behavior's key replaces the same key of `default` whole, even `reward_signals`.
    """
    sections, unused = {name: section or {} for name, section in data.items()}, []
    for name, section in sections.items():
        if not isinstance(section, dict):
            raise problem(f"{name}: should be a behavior's section. Check its indentation.")
        for key in section:
            if key not in _FLAT_KEYS:
                raise problem(f"{name}.{key}: unknown key. {suggestion(key, _FLAT_KEYS)}")
    behaviors = {}
    for name, section in sections.items():
        behaviors[name] = nested = _nested(sections.get("default", {}) | section)
        other_trainers = _TRAINER_KEYS - set(nested["hyperparameters"])
        unused += [
            f"{name}.{key}" for key in section if key in _RETIRED_KEYS or key in other_trainers
        ]
    return {"default_settings": behaviors.pop("default", None), "behaviors": behaviors}, unused


def _nested(flat: Section) -> Section:
    def picked(keys: Any) -> Section:
        return {key: flat[key] for key in keys if key in flat}

    trainer = lower_case(flat.get("trainer", flat.get("trainer_type", "ppo")))
    trainer = "bc" if trainer == "offline_bc" else trainer
    model = HYPERPARAMETERS.get(str(trainer))
    network = picked(NetworkSettings.model_fields)
    if flat.get("use_recurrent"):
        network["memory"] = picked(_MEMORY_KEYS)
    nested = {
        "hyperparameters": picked(model.model_fields if model else ()),
        "network_settings": network,
    }
    if "gamma" in flat or flat.get("use_curiosity"):  # Before 0.9, there were no reward signals.
        nested["reward_signals"] = {"extrinsic": picked(["gamma"])}
        if flat.get("use_curiosity"):
            curiosity = {new: flat[old] for old, new in _CURIOSITY_KEYS.items() if old in flat}
            nested["reward_signals"]["curiosity"] = (
                {"strength": 0.01} | picked(["gamma"]) | curiosity
            )
    if "demo_path" in flat:
        nested["behavioral_cloning"] = picked(["demo_path"])
    return nested | picked(_OWN_KEYS) | {"trainer_type": trainer}


def gather_parameters(data: Section) -> Section:
    """0.17 and 0.18 had `parameter_randomization`, and a `curriculum` in each behavior."""
    data, parameters = dict(data), {}
    try:
        for name, sampler in (data.pop("parameter_randomization", None) or {}).items():
            if name != "resampling-interval":
                parameters[name] = _sampler(dict(sampler))
        behaviors = data.get("behaviors")
        for name, section in behaviors.items() if isinstance(behaviors, dict) else ():
            if isinstance(section, dict) and "curriculum" in section:
                data["behaviors"] = data["behaviors"] | {name: (section := dict(section))}
                parameters = _curricula(name, section.pop("curriculum")) | parameters
        if parameters:
            data["environment_parameters"] = parameters | (data.get("environment_parameters") or {})
    except (LookupError, TypeError, ValueError, AttributeError):
        raise problem(
            "parameter_randomization, or a behavior's curriculum, is incomplete. A curriculum "
            "needs measure, thresholds, and under parameters one more value than thresholds."
        ) from None
    return data


def _sampler(old: Section) -> Section:
    if "sampler-type" not in old:
        return old
    return {"sampler_type": old.pop("sampler-type"), "sampler_parameters": old}


def _curricula(behavior: str, old: Section | None) -> Section:
    shared: Section = dict(old or {"thresholds": [], "parameters": {}})
    thresholds, parameters = shared.pop("thresholds"), shared.pop("parameters")
    criteria = [shared | {"behavior": behavior, "threshold": value} for value in thresholds]
    return {
        name: {
            "curriculum": [
                {"name": f"Lesson{index}", "value": value, "completion_criteria": ending}
                for index, (value, ending) in enumerate(zip(values, [*criteria, None], strict=True))
            ]
        }
        for name, values in parameters.items()
    }
