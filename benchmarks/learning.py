"""Runs the learning cases. Each result is one line of a file, so a cut run goes on where it was."""

import io
import json
import logging
import multiprocessing
import tempfile
from collections.abc import Iterator
from contextlib import chdir, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cases import DEMO, Case
from peers import Peers

import demotools

OURS, MLAGENTS, IMITATION = "demotools", "ML-Agents", "imitation"


@dataclass(frozen=True)
class Trial:
    case: Case
    trainer: str
    seed: int
    peers: Peers

    @property
    def key(self) -> dict[str, Any]:
        return {"case": self.case.name, "trainer": self.trainer, "seed": self.seed}

    def run(self) -> dict[str, Any]:
        logging.disable(logging.WARNING)
        with tempfile.TemporaryDirectory() as folder, chdir(folder), redirect_stderr(io.StringIO()):
            return self.key | self._measure()

    def _measure(self) -> dict[str, Any]:
        task, data, demo = self.case.task, self.peers.data, Path(DEMO)
        recorded = task.record(demo, data, self.seed)
        scale = {
            "demonstrator": recorded["mean_return"],
            "expert": task.evaluate(task.expert(data))["mean_return"],
            "random": task.evaluate("random")["mean_return"],
        }
        if self.trainer != OURS:
            is_mlagents = self.trainer == MLAGENTS
            train = self.peers.train_mlagents if is_mlagents else self.peers.train_imitation
            return scale | train(self.case.settings(), task.env, demo, self.seed)
        folder = Path(self._train()["folder"])
        (report,) = folder.glob("*/report.json")
        return scale | {
            "return": task.evaluate(folder)["mean_return"],
            "sampled_return": task.evaluate(folder, stochastic=True)["mean_return"],
            "curve": json.loads(report.read_text())["curve"],
        }

    def _train(self) -> dict[str, Any]:
        case, env, seed = self.case, self.case.task.env, self.seed
        if case.config:
            return demotools.train({"behaviors": {"Task": case.settings()}}, env, "run", seed=seed)
        if case.steps and case.method.startswith("dagger"):
            return demotools.dagger(env, "expert", case.steps, "run", seed=seed)
        if case.steps:
            case.task.record_steps(Path(DEMO), case.steps, seed)
        return demotools.clone(DEMO, "run", seed=seed, **case.options)


def trials_of(cases: list[Case], peers: Peers) -> Iterator[Trial]:
    installed = {MLAGENTS: peers.mlagents, IMITATION: peers.imitation}
    for case in cases:
        yield from (Trial(case, OURS, seed, peers) for seed in range(case.seeds))
        for peer in filter(installed.get, installed):
            yield from (Trial(case, peer, seed, peers) for seed in range(case.peer_seeds))


def read_results(path: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def run_missing(trials: list[Trial], path: Path, jobs: int) -> None:
    done = read_results(path)
    missing = [t for t in trials if not any(t.key.items() <= result.items() for result in done)]
    with multiprocessing.get_context("spawn").Pool(jobs, maxtasksperchild=1) as pool:
        for result in pool.imap_unordered(Trial.run, missing):
            with path.open("a") as file:
                print(json.dumps(result), file=file)
            print("{case}, {trainer}, seed {seed}: {return:.4g}".format(**result), flush=True)
