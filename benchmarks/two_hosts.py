"""Check that two processes compute the gradients of one process on the same global batch.

    sudo python benchmarks/two_hosts.py MODEL_FOLDER    # two network namespaces, made and removed here
    python benchmarks/two_hosts.py MODEL_FOLDER --loopback

The processes meet through torchrun, as two machines of one process each.
"""

import argparse
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from finetune.encoder.groups import Group
from finetune.encoder.settings import EncoderSettings
from finetune.encoder.tuning import tune_encoder
from searchfit_core.models.embedding import load_model
from searchfit_core.settings import ComputeSettings

WORDS = ["orbit", "flour", "violin", "anchor", "soil", "fever", "comet", "dough", "tide", "chord", "seed"]
TOLERANCE = 1e-3
GLOBAL_BATCH = 8


class Host(NamedTuple):
    prefix: list[str]
    interface: str
    address: str


def uneven_groups() -> list[Group]:
    rng = random.Random(0)

    def text(words: int) -> str:
        return " ".join(rng.choices(WORDS, k=words))

    return [Group(text(rng.randint(8, 40)), tuple(text(4) for _ in range(1 + n % 3))) for n in range(15)]


def gradients(base: str, work: Path, processes: int) -> torch.Tensor:
    """Train for two steps, and return what the optimiser was given at each."""
    model, seen = load_model(base, "cpu"), []

    def record(*_: object) -> None:
        seen.append(torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None]))

    settings = EncoderSettings(batch_size=GLOBAL_BATCH // processes)
    with register_optimizer_step_pre_hook(record):
        tune_encoder(model, uneven_groups(), settings, ComputeSettings(device="cpu"), work)
    return torch.stack(seen)


@contextmanager
def namespaces() -> Iterator[list[Host]]:
    """Two namespaces that reach nothing but each other, over a veth pair."""

    def ip(*words: str) -> None:
        subprocess.run(["ip", *words], check=True)

    names = [f"searchfit{os.getpid()}{side}" for side in "ab"]
    hosts = [Host(["ip", "netns", "exec", name], "veth0", f"10.77.0.{n}") for n, name in enumerate(names, 1)]
    with ExitStack() as cleanup:
        for name in names:
            ip("netns", "add", name)
            cleanup.callback(ip, "netns", "delete", name)
        ip("-n", names[0], "link", "add", "veth0", "type", "veth", "peer", "name", "veth0", "netns", names[1])
        for name, host in zip(names, hosts, strict=True):
            ip("-n", name, "address", "add", f"{host.address}/24", "dev", host.interface)
            ip("-n", name, "link", "set", host.interface, "up")
            ip("-n", name, "link", "set", "lo", "up")
        yield hosts


def compare(base: str, hosts: list[Host]) -> list[float]:
    """For each host, the relative distance of its gradients from those of a single process."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        workers = []
        for rank, host in enumerate(hosts):
            command = [*host.prefix, sys.executable, "-m", "torch.distributed.run", "--nnodes=2"]
            command += [f"--node-rank={rank}", f"--master-addr={hosts[0].address}", f"--master-port={port}"]
            command += [__file__, base, "--worker", folder]
            workers.append(
                subprocess.Popen(command, env={**os.environ, "GLOO_SOCKET_IFNAME": host.interface})
            )
            cleanup.callback(workers[-1].terminate)
        alone = gradients(base, Path(folder) / "alone", 1)
        if any(worker.wait(timeout=600) for worker in workers):
            raise SystemExit("A worker failed.")
        shared = [torch.load(Path(folder) / f"{rank}.pt") for rank in range(len(hosts))]
    return [float((each - alone).norm() / alone.norm()) for each in shared]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("base", help="a local sentence-transformers folder: the namespaces reach no hub")
    parser.add_argument("--loopback", action="store_true")
    parser.add_argument("--worker", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        torch.save(gradients(args.base, args.worker / "shared", 2), args.worker / f"{os.environ['RANK']}.pt")
        torch.distributed.destroy_process_group()
        return
    with ExitStack() as stack:
        loopback = Host([], socket.if_indextoname(1), "127.0.0.1")
        errors = compare(args.base, [loopback] * 2 if args.loopback else stack.enter_context(namespaces()))
    print(json.dumps({"relative_error": errors}))
    if not all(error < TOLERANCE for error in errors):
        raise SystemExit("The gradients differ.")


if __name__ == "__main__":
    main()
