import runpy
import socket
from pathlib import Path

SCRIPT = Path(__file__).parents[3] / "benchmarks" / "two_hosts.py"


def test_two_processes_get_the_gradients_of_one(tiny_encoder):
    script = runpy.run_path(str(SCRIPT))
    loopback = script["Host"]([], socket.if_indextoname(1), "127.0.0.1")
    first, second = script["compare"](str(tiny_encoder), [loopback, loopback])
    assert first == second < 1e-3
