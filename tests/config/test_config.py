import codecs
import re
import shutil
from pathlib import Path

import pytest
import yaml
from support import ROOT, SHARED, needs_shared, run_cli

from demotools import DemotoolsError
from demotools.config.loading import dump_config, load_config

REAL_CONFIGS = SHARED / "real/configs"
CLEAN = """\
# Поведение
behaviors:
  Task:
    trainer_type: ppo
    hyperparameters:
      learning_rate: 0.0001
    behavioral_cloning:
      demo_path: my demos/run
    max_steps: 500000
"""


def parse(content):
    Path("c.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config("c.yaml")


def behavior(**settings):
    return load_config({"behaviors": {"Task": settings}}).behaviors["Task"]


def test_defaults_are_those_of_ml_agents():
    ppo, sac = behavior().hyperparameters, behavior(trainer_type="sac").hyperparameters
    assert (ppo.batch_size, ppo.buffer_size, ppo.num_epoch) == (1024, 10240, 3)
    assert (ppo.beta, ppo.epsilon, ppo.lambd, ppo.learning_rate_schedule) == (
        0.005,
        0.2,
        0.95,
        "linear",
    )
    assert (sac.batch_size, sac.buffer_size, sac.tau, sac.init_entcoef) == (128, 50000, 0.005, 1)
    network = behavior().network_settings
    assert (network.num_layers, network.hidden_units, network.normalize) == (2, 128, False)
    assert list(behavior().reward_signals) == ["extrinsic"]
    (gail,) = behavior(reward_signals={"gail": {"demo_path": "x"}}).reward_signals.values()
    assert (gail.use_actions, gail.use_vail, gail.strength, gail.gamma) == (False, False, 1, 0.99)


def test_defaults_that_follow_other_keys():
    ppo = behavior(
        hyperparameters={"learning_rate_schedule": "constant", "beta_schedule": "linear"}
    )
    assert (ppo.hyperparameters.beta_schedule, ppo.hyperparameters.epsilon_schedule) == (
        "linear",
        "constant",
    )
    sac = behavior(trainer_type="sac", hyperparameters={"steps_per_update": 20})
    assert sac.hyperparameters.reward_signal_steps_per_update == 20
    assert (
        behavior(max_steps=1000, keep_checkpoints=4, even_checkpoints=True).checkpoint_interval
        == 250
    )


def test_old_key_names():
    old = behavior(
        pretraining={"demo_path": "x"},
        reward_signals={"gail": {"demo_path": "x", "encoding_size": 64}},
        framework="pytorch",
    )
    assert old.behavioral_cloning.demo_path == "x"
    assert old.reward_signals["gail"].network_settings.hidden_units == 64


def test_default_settings_lie_under_each_behavior():
    config = load_config(
        {
            "default_settings": {
                "trainer_type": "sac",
                "hyperparameters": {"tau": 0.5, "batch_size": 8},
            },
            "behaviors": {"A": {"hyperparameters": {"batch_size": 16}}, "B": None},
        }
    )
    chosen = [config.behavior_for(name, True)[1].hyperparameters for name in "ABC"]
    assert [(each.tau, each.batch_size) for each in chosen] == [(0.5, 16), (0.5, 8), (0.5, 8)]


def test_behaviors_inherit_the_resolved_defaults_as_in_ml_agents():
    own = {
        "reward_signals": {"gail": {"demo_path": "x"}},
        "hyperparameters": {"learning_rate_schedule": "constant"},
        "network_settings": None,
    }
    defaults = {"hyperparameters": {"batch_size": 8, "beta": 1}, "network_settings": {"memory": {}}}
    behaviors = {"A": own, "B": {"trainer_type": "sac", "network_settings": {"memory": None}}}
    a, b = load_config({"default_settings": defaults, "behaviors": behaviors}).behaviors.values()
    assert list(a.reward_signals) == ["extrinsic", "gail"]
    assert (a.hyperparameters.beta_schedule, a.network_settings.memory_size) == ("linear", 128)
    assert (b.hyperparameters.batch_size, b.hyperparameters.buffer_size) == (8, 50000)
    assert b.network_settings.memory is None


def test_environment_parameters_in_each_form():
    sampler = {"sampler_type": "uniform", "sampler_parameters": {"max_value": 3}}
    first = {"name": "a", "value": 1, "completion_criteria": {"behavior": "Task"}}
    given = {
        "plain": "1e2",
        "drawn": sampler,
        "taught": {"curriculum": [first, {"name": 2, "value": sampler}]},
    }
    parameters = load_config({"behaviors": {"Task": {}}, "environment_parameters": given})
    plain, drawn, taught = (each.curriculum for each in parameters.environment_parameters.values())
    assert plain[0].value.sampler_parameters.value == 100
    assert drawn[0].value == taught[1].value
    assert taught[0].completion_criteria.signal_smoothing


@pytest.mark.parametrize(
    ("parameter", "message"),
    [
        ("high", "valid number"),
        ({"sampler_type": "normal", "sampler_parameters": {}}, "'gaussian'"),
        ({"sampler_type": "uniform", "sampler_parameters": {"min_value": 2}}, "above max_value"),
        ({"sampler_type": "gaussian", "sampler_parameters": {"stdev": 2}}, "'st_dev'"),
        ({"curiculum": []}, "'curriculum'"),
        ({"curriculum": [{"name": "a", "value": 1}] * 2}, "'a' would never end"),
        (
            {
                "curriculum": [{"name": "a", "value": 1, "completion_criteria": {"behavior": "C"}}]
                * 2
            },
            "'C' is no behavior",
        ),
    ],
)
def test_a_faulty_environment_parameter(parameter, message):
    with pytest.raises(DemotoolsError, match=rf"environment_parameters\.size.*{message}"):
        load_config(
            {"behaviors": {"A": {}, "B": {}}, "environment_parameters": {"size": parameter}}
        )


def test_one_behavior_applies_whatever_its_name_but_several_do_not():
    assert parse(CLEAN).behavior_for("CartPole", True)[0] == "Task"
    with pytest.raises(DemotoolsError, match=r"'CartPole' is none of .*A, B"):
        load_config({"behaviors": {"A": {}, "B": {}}}).behavior_for("CartPole", True)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("500000", "5e5").replace("0.0001", "1e-4"),
        CLEAN.replace("500000", "5.0e+5"),
        CLEAN.replace("ppo", "PPO"),
        CLEAN.replace("demos/run", "demos\\run"),
        "---\ndefault_settings: null\n\n" + CLEAN + "    network_settings:\n    self_play: null\n",
    ],
)
def test_files_as_people_save_them(saved):
    assert dump_config(parse(saved)) == dump_config(parse(CLEAN))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"hyperparameters": {"batch_sze": 8}},
            r"behaviors\.Task\.hyperparameters\.batch_sze: .*'batch_size'",
        ),
        ({"Max_Steps": 8}, r"Task\.Max_Steps: .*'max_steps'"),
        ({"batch_size": 8}, r"Task\.batch_size: .*belongs in .*ppo's hyperparameters"),
        ({"hyperparameters": {"tau": 0.1}}, r"tau: .*belongs in sac's"),
        ({"reward_signals": {"gial": {}}}, r"reward_signals\.gial: .*'gail'"),
        (
            {"reward_signals": {"gail": {}}},
            r"reward_signals\.gail\.demo_path: this key is required",
        ),
        (
            {"reward_signals": {"gail": {"demo_path": "x", "use_action": 1}}},
            r"gail\.use_action: .*'use_actions'",
        ),
        ({"trainer_type": "online_bc"}, "demotools dagger"),
        ({"behavioral_cloning": {"demo_path": None}}, r"demo_path: should be a \.demo"),
        ({"trainer_type": "pp0"}, r"trainer_type: .*'ppo'"),
        ({"trainer_type": "bc"}, "needs `behavioral_cloning"),
        ({"max_steps": "many"}, r"max_steps: .*integer.*'many'"),
        ({"hyperparameters": {"batch_size": 0}}, "batch_size: should be greater than 0"),
        ({"hyperparameters": {"learning_rate": "nan"}}, "learning_rate: .*finite"),
        ({"hyperparameters": 3}, "hyperparameters: should be a section"),
    ],
)
def test_a_fault_is_named_with_its_place_and_the_way_out(settings, message):
    with pytest.raises(DemotoolsError, match=message):
        behavior(**settings)


@pytest.mark.parametrize(
    ("settings", "remark"),
    [
        ({"network_settings": {"hiden_units": 8}}, "hiden_units: .*'hidden_units'"),
        ({"network_settings": {"memory": {"memory_sise": 8}}}, "memory_sise: .*'memory_size'"),
        ({"behavioral_cloning": {"demo_path": "x", "strenght": 1}}, "strenght: .*'strength'"),
        ({"self_play": {"windw": 1}}, "windw: .*'window'"),
    ],
)
def test_a_typo_that_ml_agents_skips_gets_a_remark(settings, remark):
    assert re.search(remark, *behavior(**settings).remarks())


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no behavior"),
        ("- a list", "has no behavior"),
        ("behaviours:\n  Task: {}", "behaviours.*Add `behaviors:`"),
        ("behaviors:\n\tTask: {}", "not valid YAML at line 2"),
        (CLEAN.encode("cp1251"), "Save it as UTF-8"),
        ("behaviors: !!python/object/apply:os.mkdir [ran]", "not valid YAML"),
        ("behaviors: 2024-13-45", "Quote it"),
        ("behaviors: " + "[" * 10_000, "limits"),
        ("behaviors: &loop {Task: *loop}", "limits"),
        (LAUGHS, "limits"),
        ("#" * 2**21, "limit"),
    ],
    ids=range(11),
)
def test_a_file_that_is_no_config(content, message):
    with pytest.raises(DemotoolsError, match=rf"c\.yaml.*{message}"):
        parse(content)
    assert not Path("ran").exists()


def test_check_prints_a_config_that_resolves_to_itself_and_only_warns():
    extra = "      pretrain: true\n      samples_per_update: 0.2\n"
    extra += "    policy: {encoder: defualt}\n"
    extra += "    network_settings: {deterministic: true}\n    max_steps"
    parse(CLEAN.replace("    max_steps", extra))
    result = run_cli("train", "c.yaml", "--check")
    assert result.exit_code == 0
    assert dump_config(load_config(yaml.safe_load(result.stdout))) == result.stdout
    for warning in [
        "pretrain: unknown key",
        "0.2 is cut",
        "policy.encoder: 'defualt' is not installed; there are ",
        "no effect here: behaviors.Task.network_settings.deterministic",
        "does not exist",
    ]:
        assert result.stderr.count(warning) == 1


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.name)
def test_the_example_configs_need_no_warning(path):
    shutil.copytree(ROOT / "demos", "demos")
    shutil.copy("demos/Salvage.demo", "expert.demo")  # The general ones name the user's own.
    result = run_cli("train", path, "--check")
    assert (result.exit_code, result.stderr) == (0, "")


@needs_shared
def test_real_configs_are_understood_and_resolve_to_themselves():
    results = {path.name: run_cli("train", path, "--check") for path in REAL_CONFIGS.iterdir()}
    assert [result.exit_code for result in results.values()] == [0] * 26
    for result in results.values():
        assert dump_config(load_config(yaml.safe_load(result.stdout))) == result.stdout


def test_a_config_that_the_first_release_saved_inherits_nothing_more():
    flat = {"default": {"trainer": "ppo"}, "Cat": {"reward_signals": {"curiosity": {}}}}
    saved = yaml.safe_load(dump_config(load_config(flat)))
    for section in (saved["default_settings"], saved["behaviors"]["Cat"]):
        del section["policy"]  # That release had no such key.
    assert list(load_config(saved).behaviors["Cat"].reward_signals) == ["curiosity"]
