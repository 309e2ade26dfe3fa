"""`python -m tests.cluster start|stop`: a test cluster that outlives the command."""

import argparse
import os
import signal
import subprocess
import sys

from filelock import FileLock, Timeout

from searchfit_core.files import read_json, write_json
from tests.cluster.assembly import CACHE, Unavailable, assemble
from tests.cluster.node import running_cluster

STATE = CACHE / "running.json"
LOG = CACHE / "running.log"
# Held by the server for as long as it lives, so a stale process id is never signalled.
ALIVE = FileLock(CACHE / "running.lock")


def is_running():
    try:
        with ALIVE.acquire(timeout=0):
            return False
    except Timeout:
        return True


def serve():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with ALIVE.acquire(timeout=5):
        STATE.unlink(missing_ok=True)
        with running_cluster(assemble()) as url:
            write_json(STATE, {"pid": os.getpid(), "url": url})
            print(url, flush=True)
            signal.pause()


def start():
    if unresolved := assemble().unresolved:
        print(f"A stand-in serves for these, which did not resolve: {', '.join(unresolved)}", file=sys.stderr)
    if not is_running():
        with LOG.open("wb") as log:
            command = [sys.executable, "-m", "tests.cluster", "serve"]
            server = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log, start_new_session=True
            )
        if not server.stdout.readline():
            sys.exit(LOG.read_text())
    print(read_json(STATE)["url"])


def stop():
    if is_running():
        os.kill(read_json(STATE)["pid"], signal.SIGTERM)
        ALIVE.acquire(timeout=60)


if __name__ == "__main__":
    commands = {"start": start, "stop": stop, "serve": serve}
    parser = argparse.ArgumentParser(prog="python -m tests.cluster", description=__doc__)
    parser.add_argument("command", choices=commands, help="serve stays in the foreground")
    try:
        commands[parser.parse_args().command]()
    except Unavailable as error:
        sys.exit(f"No test cluster: {error}")
