"""Keeping the stage packages importable where a module of the user's has one's name, such as deploy.py.

The name stays the user's. Our code is all in sub-packages, and once those are in `sys.modules`, Python does
not look at their parent.
"""

import builtins
import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
_registered: set[str] = set()
_python_import = builtins.__import__


def _import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
    """Python's own would import the top-level name, and so run their file, for pickle or a sub-module."""
    if level or ".".join(name.split(".")[:2]) not in _registered:
        return _python_import(name, globals, locals, fromlist, level)
    if name in _registered:
        for module in fromlist or ():
            import_module(f"{name}.{module}")
    return import_module(name)


for _stage in ("sqg", "finetune", "deploy"):
    if getattr(find_spec(_stage), "origin", None) != str(ROOT / _stage / "__init__.py"):
        for _file in (ROOT / _stage).glob("*/__init__.py"):
            if _spec := spec_from_file_location(f"{_stage}.{_file.parent.name}", _file):
                sys.modules.setdefault(_spec.name, module_from_spec(_spec))
                _registered.add(_spec.name)
        builtins.__import__ = _import
