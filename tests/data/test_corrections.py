"""Recordings that say who acted at each step, and cuts."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import run_cli

import demotools
from bc.batches import BatchMaker
from bc.samplers import sampler_for
from demotools import ActedBy, Demonstrations, DemotoolsError, Ending, Mark
from demotools.config.networks import NetworkSettings
from demotools.policy.config import PolicyConfig
from demotools.policy.policy import Observation, Policy
from demotools.rl.demo_replay import demo_transitions
from demotools.rl.demonstrations import DemoDataset

WHO = {"d": ActedBy.DEMONSTRATOR, "a": ActedBy.AGENT, "C": ActedBy.CORRECTION, "l": ActedBy.LABEL}


def recording(*episodes, reaction=0):
    """Step t observes t, acts t / 100 and earns t. Each episode is a letter of `WHO` per step."""
    steps = np.arange(sum(map(len, episodes)), dtype="f4")
    ends = np.cumsum(list(map(len, episodes)))
    demos = Demonstrations.from_arrays(
        steps[:, None],
        steps[:, None] / 100,
        steps,
        terminated=np.isin(steps, ends - 1),
        next_observations=steps[:, None] + 1,
    )
    acted_by = np.array([WHO[each] for each in "".join(episodes)], np.uint8)
    return replace(demos, acted_by=acted_by, provenance={"reaction_steps": reaction})


def dataset(demos):
    return DemoDataset(demos, "demos", torch.device("cpu"))


def letters(path):
    names = {number: letter for letter, number in WHO.items()}
    return ["".join(names[each] for each in episode.acted_by) for episode in demotools.load(path)]


@pytest.mark.parametrize(
    "copy",
    [
        lambda: demotools.merge("a.demo", "b.demo"),
        lambda: demotools.edit("a.demo", "b.demo", scale_rewards=2, trim_idle=True),
        lambda: demotools.repair("a.demo", "b.demo"),
        lambda: demotools.load("a.demo")[[0, 1]].save("b.demo"),
        lambda: demotools.convert(demotools.convert("a.demo", "a.npz")["path"], "b.demo"),
    ],
)
def test_who_acted_survives_a_copy(copy):
    recording("aaCCa", "ddl", reaction=2).save("a.demo")
    copy()
    assert letters("b.demo") == ["aaCCa", "ddl"]
    assert demotools.load("b.demo").provenance["reaction_steps"] == 2


@pytest.mark.parametrize(
    ("name", "to"), [("a.csv", None), ("a.hdf5", None), ("m.demo", "mlagents")]
)
def test_a_format_that_cannot_say_who_acted_gets_no_step_of_the_agent(name, to, caplog):
    recording("aaCCaC", "dd").save("a.demo")
    demotools.convert("a.demo", name, to=to)
    demotools.convert(name, "b.demo")
    back = demotools.load("b.demo")
    assert back.rewards.tolist() == [2, 3, 5, 6, 7] and back.lengths.tolist() == [2, 1, 2]
    assert back.endings[0] is not Ending.TERMINATED and "agent's steps are left out" in caplog.text


def test_inspect_counts_who_acted_and_describes_only_the_teachers_actions():
    recording("aaCCa").save("a.demo")
    summary = demotools.inspect("a.demo")
    assert summary["acted_by"] == {"demonstrator": 0, "agent": 3, "correction": 2, "label": 0}
    assert summary["continuous_actions"][0]["mean"] == pytest.approx(0.025)
    assert "3 by the agent, 2 corrections" in run_cli("inspect", "a.demo").stdout


def test_the_steps_of_a_reaction_time_get_the_teachers_first_action():
    demos = dataset(recording("aaaaCCaa", "aCa", reaction=2))
    assert demos.steps.tolist() == [2, 3, 4, 5, 8, 9]
    assert (100 * demos.continuous[demos.steps, 0]).round().tolist() == [4, 4, 4, 5, 9, 9]


def test_only_a_choice_that_the_teacher_overruled_is_replaced():
    choices = np.array([[1, 0], [0, 0], [0, 0], [2, 0]])
    demos = Demonstrations.from_arrays(np.arange(4.0)[:, None], choices)
    spec = replace(demos.spec, action_spec=demotools.ActionSpec(0, (3, 2)))
    like = recording("aaaC", reaction=3)
    masks = np.ones((4, 5), bool)
    demos = replace(
        demos, spec=spec, action_masks=masks, acted_by=like.acted_by, provenance=like.provenance
    )
    assert dataset(demos).discrete.tolist() == [[-1, -1], [2, -1], [2, -1], [2, 0]]


def test_a_reaction_time_survives_joining_with_other_recordings():
    plain = replace(recording("dd"), provenance={})
    assert dataset(demotools.load([plain, recording("aaC", reaction=1)])).steps.tolist() == [
        *(0, 1, 3, 4)
    ]


def test_history_reaches_back_into_the_agents_steps_and_a_chunk_stops_before_them():
    demos = dataset(recording("aaCCaa"))
    head = {"type": "chunks", "horizon": 3, "n_action_steps": 1}
    policy = Policy(demos.demos.spec, PolicyConfig(history=2, action_head=head))
    batch = BatchMaker(policy, demos).batch(np.array([2]))
    assert batch.earlier.tolist() == [[1, 0]]
    assert (100 * batch.targets.chunk).round().ravel().tolist() == [2, 3, 3]


def test_an_lstm_enters_a_correction_with_the_state_that_the_agents_play_left():
    demos = dataset(recording("aaaCC"))
    network = NetworkSettings(memory={"memory_size": 4, "sequence_length": 8})
    policy = Policy(demos.demos.spec, PolicyConfig(network=network))
    (batch,) = sampler_for(BatchMaker(policy, demos), demos.steps, None).in_order()
    state = policy.initial_state(1)
    for step in range(3):
        seen = Observation([torch.full((1, 1), float(step))], torch.ones(1, 0, dtype=bool))
        _, state = policy.step(seen, state, True)
    torch.testing.assert_close(batch.recurrent.initial, state)


def test_corrections_count_more_than_the_best_take_whatever_their_return():
    demos = recording("aCCa", "d" * 10, "d" * 10)
    weights = dataset(demos).episode_weights(5.0)
    assert demos.returns.argmin() == 0 and weights[0] > weights[2] > weights[1]


def test_replay_has_the_actions_that_were_played_and_no_label():
    demos = dataset(recording("aaCa", "ll", reaction=2))
    (block,) = demo_transitions(demos.as_played(), Policy(demos.demos.spec, PolicyConfig()))
    assert (100 * block.continuous[:, 0]).round().tolist() == [0, 1, 2, 3]
    assert dataset(recording("ll")).as_played() is None


def test_a_users_own_training_loop_gets_no_step_of_the_agent():
    demos = recording("aCCaC")
    windows = demotools.WindowDataset(demos, n_obs_steps=2, horizon=2)
    assert [each["obs_0"].ravel().tolist() for each in windows] == [[0, 1], [1, 2], [3, 4]]
    assert [each["is_pad"].tolist() for each in windows] == [[0, 0], [0, 1], [0, 1]]
    assert demotools.demo_to_buffer(demos, 1)[1]["masks"].tolist() == [0, 1, 1, 0, 1]


def test_an_agents_play_alone_cannot_be_cloned():
    with pytest.raises(DemotoolsError, match="only steps that an agent played"):
        demotools.clone(recording("aaa"), "c")


@pytest.mark.parametrize("layout", ["demo", "mlagents"])
@pytest.mark.parametrize(
    ("cut", "parts", "endings", "marks"),
    [
        ("0:3-4", [[0, 1], [4, 5]], "ut", [0, 1]),
        ("0:1-2", [[2, 3, 4, 5]], "t", [1]),
        ("0:5-", [[0, 1, 2, 3]], "u", [1]),
        ("0:2,0:4-5", [[0], [2], [5]], "uut", [0, 0, 1]),
        ("0:1-", [], "", []),
    ],
)
def test_no_step_leaps_across_a_cut(layout, cut, parts, endings, marks):
    demos = replace(recording("ddlldd", "dd"), marks=(Mark.GOOD, Mark.NONE))
    demotools.convert(demos, "a.demo", to=layout)
    assert run_cli("edit", "a.demo", "-o", "b.demo", "--cut", cut).exit_code == 0
    *kept, last = demotools.load("b.demo").episodes
    assert [each.rewards.tolist() for each in (*kept, last)] == [*parts, [6, 7]]
    for episode, steps in zip(kept, parts, strict=True):
        assert episode.observations[0][:, 0].tolist() == [*steps, steps[-1] + 1]
        assert (100 * episode.actions.continuous[:, 0]).round().tolist() == steps
        assert episode.acted_by.tolist() == demos.acted_by[steps].tolist()
    assert "".join(each.ending[0] for each in kept) == endings
    assert [each.mark for each in kept] == marks


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ("3-4", "is no cut"),
        ("2:1-2", "no episode 2"),
        ("0:0-2", "from 1 to 4"),
        ("0:3-9", "from 1 to 4"),
        ("0:3-2", "rising"),
        ("0:1-,1:1-", "no step"),
    ],
)
def test_a_faulty_cut_is_refused(cut, message):
    with pytest.raises(DemotoolsError, match=message):
        demotools.edit(recording("dddd", "dd"), "b.demo", cut=cut)


def test_the_part_before_a_cut_is_not_ranked_by_its_return():
    demotools.edit(recording("d" * 4, "d" * 4, "d" * 4, "d" * 4), "b.demo", cut="3:2")
    weights = dataset(demotools.load("b.demo")).episode_weights(5.0)
    assert weights[0] < weights[3] < weights[2]
