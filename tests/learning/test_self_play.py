from functools import partial

import pytest
from support import config, saved_state, scalars
from toys import Duel

import demotools

pytestmark = pytest.mark.long

SYMMETRIC = partial(Duel)
ASYMMETRIC = partial(Duel, names=("knight_0", "archer_0"), moves=(8, 10))
SWAPPING = {"save_steps": 512, "swap_steps": 128, "team_change": 1024, "window": 20}
FROZEN = SWAPPING | {"swap_steps": 10**9, "team_change": 10**9}


def trained(game, self_play, steps=12_000, **options):
    hyperparameters = {"beta": 0.1, "beta_schedule": "constant"}
    own = config(
        self_play=self_play, max_steps=steps, summary_freq=1000, hyperparameters=hyperparameters
    )
    return demotools.train(
        {"default_settings": own["behaviors"]["Task"]}, game, "r", seed=0, **options
    )


def favorite_move(game, name):
    demotools.record(game, "e.demo", "results/r", 1, behavior=name, force=True)
    return demotools.load("e.demo").actions.discrete[0, 0]


@pytest.mark.parametrize(
    ("game", "names"), [(SYMMETRIC, ["player"]), (ASYMMETRIC, ["knight", "archer"])]
)
def test_self_play_finds_the_sound_move(game, names):
    assert list(trained(game, SWAPPING)["behaviors"]) == names
    assert [favorite_move(game, name) for name in names] == [0] * len(names)


@pytest.mark.parametrize(("game", "name"), [(SYMMETRIC, "player"), (ASYMMETRIC, "knight")])
def test_control_against_a_snapshot_that_is_never_swapped(game, name):
    run = trained(game, FROZEN)
    assert favorite_move(game, name) == 1
    elo = [value for _, value in scalars(run, name)["Self-play/ELO"]]
    assert 1200 < elo[0] < elo[-1]  # It does beat that one opponent.


def test_elo_snapshots_and_the_learning_team_survive_resuming():
    settings = SWAPPING | {"window": 2, "initial_elo": 500}
    before = saved_state(trained(SYMMETRIC, settings, 1600), "extras")["self_play"]
    settings["initial_elo"] = 900  # What a run that lost its Elo would start from.
    after = saved_state(trained(SYMMETRIC, settings, 1616, resume=True), "extras")["self_play"]
    assert (len(after["window"]), after["learning_team"]) == (2, 1)
    assert abs(after["elo"] - before["elo"]) < 8 and 0 < abs(before["elo"] - 500) < 200
    for (old, _), (new, _) in zip(before["window"], after["window"], strict=True):
        assert old["head.output.weight"].equal(new["head.output.weight"])


def test_self_play_without_a_second_team_says_so(caplog):
    demotools.train(config(self_play={"save_steps": 100}, max_steps=400), "CartPole-v1", "r")
    assert caplog.text.count("has no opponent") == 1
