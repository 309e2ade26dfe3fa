"""Programs keep working: whatever release 0.1.0 offered is still there. Never take a name off the list."""

import json
from pathlib import Path

from tests.released import interface

RELEASED = json.loads(Path(__file__).with_name("interface.json").read_text())


def lost(part, now):
    return [
        (owner, n) for owner, names in RELEASED[part].items() for n in names if n not in now.get(owner, ())
    ]


def test_every_function_class_and_argument_remains():
    assert lost("python", interface.python()) == []


def test_every_command_flag_and_choice_remains():
    assert lost("command_line", interface.command_line()) == []


def test_every_result_field_and_report_key_remains(stored, tiny_reranker):
    assert lost("results", interface.results(tiny_reranker)) == []


def test_every_field_of_a_clusters_results_remains(stored, cluster_url, unique_name):
    assert lost("cluster_results", interface.cluster_results(cluster_url, unique_name)) == []
