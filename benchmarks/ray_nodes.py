"""`train --demos` with no reward, on Ray nodes that share no files, one of which is then killed.

Each node has its own network, mounts and processes, on a bridge that leads nowhere else. It needs
Linux, `ip`, and the right to `unshare`, as root has.
"""

import argparse
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from cases import DATA, DEMO
from people import ENVIRONMENTS, mean_return

import demotools

HERE = Path(__file__).resolve().parent
ENV, HEAD = ENVIRONMENTS["lander_study"], "10.77.0.1"
APART = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
# Ray asks the clouds' metadata addresses where it runs, unless the home folder has this file.
RAY_START = "echo {} > ray_bootstrap_config.yaml; ray start --disable-usage-stats"
MEMORY = "--object-store-memory 100000000"


def shell(script: str) -> None:
    subprocess.run(["sh", "-ec", script], check=True, stdout=subprocess.DEVNULL)


def start_node(number: int) -> "subprocess.Popen[bytes]":
    """Empty folders hide the trainer's: its recordings, its results and Ray's sockets."""
    address, folder = f"{HEAD[:-1]}{number}", Path.cwd()
    script = f"""
        echo; read wired
        ip addr add {address}/24 dev in{number}; ip link set in{number} up; ip link set lo up
        mount -t tmpfs none {folder}; mount -t tmpfs none /dev/shm; cd {folder}; test ! -e {DEMO}
        {RAY_START} --address {HEAD}:6379 --node-ip-address {address} --num-cpus 1 {MEMORY} \
            --block >/dev/null
    """
    pipe = subprocess.PIPE
    node = subprocess.Popen([*APART, "sh", "-ec", script], stdin=pipe, stdout=pipe)
    assert node.stdin and node.stdout
    node.stdout.readline()
    shell(f"""
        ip link add out{number} type veth peer name in{number} netns {node.pid}
        ip link set out{number} master hub up
    """)
    node.stdin.write(b"\n")
    node.stdin.close()
    return node


def trial(data: Path, seed: int) -> dict[str, object]:
    demotools.convert(data / "human" / "lander_study.npz", "paid.demo", env=ENV)
    demotools.edit("paid.demo", DEMO, scale_rewards=0)
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    os.environ.update(token, HOME=str(Path.cwd()))
    os.environ["PYTHONPATH"] = f"{HERE}:{os.environ.get('PYTHONPATH', '')}"
    shell(f"""
        ip link set lo up; ip link add hub type bridge
        ip addr add {HEAD}/24 dev hub; ip link set hub up
        {RAY_START} --head --node-ip-address {HEAD} --port 6379 --num-cpus 0 {MEMORY} \
            --include-dashboard false --temp-dir {Path.cwd()}/ray
    """)
    nodes = [start_node(number) for number in (2, 3)]
    where = ["--env", "unpaid:make", "--env-kwargs", json.dumps({"name": ENV})]
    workers = ["--ray", f"{HEAD}:6379", "--num-envs", "2", "--agents", "8"]
    run = ["--demos", DEMO, "--run-id", "run", "--max-steps", "100000", "--seed", str(seed)]
    command, began = [sys.executable, "-m", "demotools", "train"], time.perf_counter()
    was_lost = False
    with subprocess.Popen([*command, *run, *where, *workers], stderr=subprocess.PIPE) as trainer:
        for line in trainer.stderr or ():
            sys.stderr.write(line.decode())
            was_lost |= b"A Ray actor was lost" in line
            if b"step 40,000" in line:
                nodes[0].kill()
    if trainer.returncode:
        sys.exit("The run failed.")
    seconds = round(time.perf_counter() - began)
    score = mean_return("results/run", ENV, seed)
    return {"seconds": seconds, "lost_a_worker": was_lost, "return": score}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", type=Path, default=DATA, help="what fetch_data.py wrote")
    args = parser.parse_args()
    if os.getpid() != 1:  # Every process of the cluster ends with this one.
        os.execvp(APART[0], [*APART, sys.executable, *sys.argv])
    data = args.data.absolute()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
        print(json.dumps(trial(data, args.seed)))


if __name__ == "__main__":
    main()
