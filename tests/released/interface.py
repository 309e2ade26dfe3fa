"""Everything that a program can rely on, as named lists of names, read through the public API."""

import inspect
import json
import shutil
from dataclasses import fields, is_dataclass
from pathlib import Path

import pandas as pd

import searchfit
from searchfit.cli.app import build

# The keys under these depend on the data, or are OpenSearch's own.
NOT_OURS = {"fields_found", "query", "workbench_configuration", "body", "dropped", "kept"}


def _public(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


def _arguments(function):
    """Each argument by name, and as `position:name` too if it can be given by position."""
    parameters = list(inspect.signature(function).parameters.values())
    return [
        *(one.name for one in parameters if one.kind != one.POSITIONAL_ONLY),
        *(f"{n}:{one.name}" for n, one in enumerate(parameters) if one.kind != one.KEYWORD_ONLY),
        *(f"optional:{one.name}" for one in parameters if one.default is not one.empty),
    ]


def python():
    found = {"searchfit": _public(searchfit)}
    for name in found["searchfit"]:
        thing = getattr(searchfit, name)
        if thing is searchfit.SearchfitError or not callable(thing):
            continue
        found[f"{name}()"] = _arguments(thing)
        if inspect.isclass(thing):
            found[name] = _public(thing)
            for method in found[name]:
                if method in ("fit", "partial_fit", "transform", "predict", "score", "to_disk"):
                    found[f"{name}.{method}()"] = _arguments(getattr(thing, method))
    return found


def command_line():
    """Each command's arguments and flags, and `--flag=choice` for each choice."""
    app = build()
    found = {"commands": list(app)}
    for command in (name for name in app if not name.startswith("-")):
        found[command] = [
            word
            for one in app[command].assemble_argument_collection()
            for word in (*one.names, *(f"{one.name}={choice}" for choice in one.get_choices() or ()))
        ]
    return found


def paths(value):
    """The dotted path to each field, key, column and method of a result."""
    if isinstance(value, list | tuple):
        return list(dict.fromkeys(path for item in value for path in paths(item)))
    if isinstance(value, pd.DataFrame):
        return list(value.columns)
    if is_dataclass(value):
        stored = {field.name: getattr(value, field.name) for field in fields(value)}
        return [*paths(stored), *(f"{name} (attribute)" for name in _public(value) if name not in stored)]
    if not isinstance(value, dict):
        return []
    inner = {key: [] if key in NOT_OURS else paths(item) for key, item in value.items()}
    return [path for key, below in inner.items() for path in (key, *(f"{key}.{rest}" for rest in below))]


def _files(folder):
    return {name: json.loads(Path(folder, name).read_text()) for name in ("report.json", "training.json")}


def results(judge):
    """Call this where version-1.zip is unpacked."""
    settings = {"generator": "text", "toxicity_filter": False, "base": "base", "head_steps": 5}
    run = searchfit.run("docs.jsonl", "new", judge=judge, **settings)
    found = {"run": run, "generated.queries()": run.generated.queries(), "files": _files("new")}
    judged = pd.read_csv("q.csv")
    judged["query"] = judged["query"].str.replace(" ", "q ")  # Typing errors leave the report some wins.
    found |= {"evaluate": searchfit.evaluate("new", qrels=judged), "files, real queries": _files("new")}
    found |= {"inspect": searchfit.inspect("docs.jsonl"), "search": searchfit.search("new", "yeast")}
    found["train, labels"] = searchfit.train("labels.csv", "new-labelled", base="base", epochs=1)
    found |= {"evaluate, labels": searchfit.evaluate("new-labelled"), "files, labels": _files("new-labelled")}
    return {name: paths(result) for name, result in found.items()}


def cluster_results(url, name):
    """Call this where version-1.zip is unpacked."""
    shutil.copytree("run", "new", ignore=shutil.ignore_patterns("deployment.json"))
    searchfit.export("new", model_name=name)
    found = {
        "doctor": searchfit.doctor(url=url),
        "deploy, dry run": searchfit.deploy("new", url=url, index=name, force=True, dry_run=True),
        "deploy": searchfit.deploy("new", url=url, index=name, force=True),
        "evaluate": searchfit.evaluate("new", url=url, qrels="q.csv").cluster,
        "rollback": searchfit.rollback("new", url=url),
    }
    return {name: paths(result) for name, result in found.items()}
