"""Runs a player, and ends it when our own process ends, even by SIGKILL.

It is a script of its own. Its stdin closes when its parent is gone or wants the player gone, and
it prints how the player ended.
"""

import os
import signal
import subprocess
import sys
import threading


def main() -> None:
    nowhere = subprocess.DEVNULL
    try:
        player = subprocess.Popen(sys.argv[1:], stdin=nowhere, stdout=nowhere, stderr=nowhere)
    except OSError as error:
        print(f"could not be started ({error.strerror})")
        return

    def kill_when_orphaned() -> None:
        os.read(0, 1)
        player.kill()

    threading.Thread(target=kill_when_orphaned, daemon=True).start()
    try:
        print(f"exited with status {player.wait()}", flush=True)
    finally:
        if sys.platform != "win32":  # With whatever it has started, and ourselves.
            os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
