"""`clone` of Push-T, beside the time of a plain flow-matching cloner of the same size."""

import argparse
import logging
import statistics
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import torch
from cases import DATA
from people import DEMO, ENVIRONMENTS, mean_return
from torch import nn

import demotools

UPDATES, BATCH, HORIZON, WIDTH, BLOCKS, RATE = 12_000, 256, 16, 256, 3, 2e-3
TIMED_UPDATES = 1500  # All cost the same.


def flow_matching_seconds(demos: demotools.Demonstrations) -> float:
    """Of the updates alone. From two observations, it learns a velocity toward the next actions."""
    windows = demotools.WindowDataset(demos, n_obs_steps=2, horizon=HORIZON)
    (whole,) = torch.utils.data.DataLoader(windows, batch_size=len(windows))
    seen, plans = (whole[name].flatten(1) for name in ("obs_0", "continuous"))
    seen, plans = ((each - each.mean(dim=0)) / each.std(dim=0) for each in (seen, plans))
    first, last = (
        nn.Linear(seen.shape[1] + plans.shape[1] + 1, WIDTH),
        nn.Linear(WIDTH, plans.shape[1]),
    )
    blocks = nn.ModuleList(
        nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH)
        )
        for _ in range(BLOCKS)
    )
    optimizer = torch.optim.AdamW(
        nn.ModuleList([first, blocks, last]).parameters(), RATE, fused=True
    )
    began = time.perf_counter()
    for rows in torch.randint(len(seen), (TIMED_UPDATES, BATCH)):
        start, share = torch.randn(BATCH, plans.shape[1]), torch.rand(BATCH, 1)
        hidden = first(torch.hstack([seen[rows], start.lerp(plans[rows], share), share]))
        for block in blocks:
            hidden = hidden + block(hidden)
        optimizer.zero_grad()
        nn.functional.mse_loss(last(hidden), plans[rows] - start).backward()
        optimizer.step()
    return (time.perf_counter() - began) * UPDATES / TIMED_UPDATES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="what fetch_data.py wrote")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    source, env, shares = args.data.absolute() / "human/pusht.npz", ENVIRONMENTS["pusht"], []
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        demotools.convert(source, DEMO, env=env)
        for seed in args.seeds:
            before = flow_matching_seconds(demos := demotools.load(DEMO))
            began = time.perf_counter()
            run = demotools.clone(DEMO, f"run{seed}", seed=seed)
            ours, theirs = time.perf_counter() - began, (before + flow_matching_seconds(demos)) / 2
            shares.append(ours / theirs)
            score = mean_return(run["folder"], env, seed)
            print(f"seed {seed}: {score:.3f} after {ours:.0f} s, beside {theirs:.0f} s", flush=True)
    print(f"median: {statistics.median(shares):.2f} of the time")


if __name__ == "__main__":
    main()
