"""Keeping the stage packages importable where a module of the user's has one's name, such as deploy.py.

The name stays the user's. Our code is all in sub-packages, and once those are in `sys.modules`, importing
from them does not look at their parent. Only pickle still imports the parent, and it never uses it.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

ROOT = Path(__file__).parents[1]
PICKLED = ("sqg", "finetune")
"""Pickled tuners, and the jobs that go to other processes, name modules of these."""


class _SubPackage(ModuleType):
    """Gives its modules as attributes, so that `from a.b import module` need not import `a`."""

    def __getattr__(self, name: str) -> ModuleType:
        if not Path(self.__path__[0], f"{name}.py").is_file():
            raise AttributeError(f"module '{self.__name__}' has no attribute '{name}'")
        return import_module(f"{self.__name__}.{name}")


class _Deferred(ModuleType):
    """The user's module, which runs when a name in it is first used, and so not when pickle imports it."""

    def __getattr__(self, name: str) -> Any:
        assert isinstance(self.__loader__, SourceFileLoader)
        code = self.__loader__.get_code(self.__name__)
        # Libraries look through all modules for names of their own.
        if not code or (name != "__all__" and name not in code.co_names):
            raise AttributeError(f"module '{self.__name__}' has no attribute '{name}'")
        self.__class__ = ModuleType  # type: ignore[assignment]
        exec(code, vars(self))
        return getattr(self, name)


def _register(spec: ModuleSpec, kind: type[ModuleType]) -> None:
    if spec.name not in sys.modules:
        sys.modules[spec.name] = module_from_spec(spec)
        sys.modules[spec.name].__class__ = kind


for _stage in (*PICKLED, "deploy"):
    _theirs = find_spec(_stage)
    if not _theirs or _theirs.origin == str(ROOT / _stage / "__init__.py"):
        continue
    for _file in (ROOT / _stage).glob("*/__init__.py"):
        if _spec := spec_from_file_location(f"{_stage}.{_file.parent.name}", _file):
            _register(_spec, _SubPackage)
    _is_one_file = isinstance(_theirs.loader, SourceFileLoader) and not _theirs.submodule_search_locations
    if _stage in PICKLED and _is_one_file:
        _register(_theirs, _Deferred)
