"""Imports the Python files that a suite names.

Each folder gets a private package. So a user's own `providers` or `recorder` module beside the suite is
the one that their tools import, and two suites may each have a `helpers.py`.
"""

import builtins
import sys
import traceback
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from recorder.errors import BadInput, as_raised, describe
from recorder.inputs.text_files import read_text
from recorder.limits import SUITE_BYTES
from recorder.state.codec import digest

_PREFIX = "_trialscope_suite_"
_folders: dict[str, Path] = {}


def load_module(file: Path) -> ModuleType:
    """Run a file afresh and return it as a module. Raises `BadInput` with the line that failed."""
    file = file.resolve()
    if not file.is_file():
        raise BadInput("there is no such file", file)
    name = f"{_package_for(file.parent)}.{file.stem.replace('.', '_')}"
    loader = _Loader(name, str(file))
    spec = spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        source, line = failing_line(error, file.parent) or (file, None)
        cause = f"SyntaxError: {error.msg}" if isinstance(error, SyntaxError) else describe(error)
        raise BadInput(
            f"cannot be imported: {cause.replace(name.split('.')[0] + '.', '')}", source, line
        ) from None
    return module


def is_users_own(module_name: str) -> bool:
    return module_name.startswith(_PREFIX)


def failing_line(error: BaseException, folder: Path) -> tuple[Path, int | None] | None:
    """The innermost place in the user's own files that an exception passed through."""
    error = as_raised(error)
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
    own = [(Path(name), line) for name, line in places if "site-packages" not in name]
    return next((place for place in reversed(own) if place[0].is_relative_to(folder)), None)


def _package_for(folder: Path) -> str:
    package = _PREFIX + digest(bytes(folder))[:8]
    if package not in _folders:
        if not _folders:
            sys.meta_path.insert(0, _Finder())
        _folders[package] = folder
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[package] = module_from_spec(spec)
    return package


class _Finder(MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(fullname, path) if is_users_own(fullname) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(fullname, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        # No bytecode cache: it misses an edit made within a second, and litters the user's folder.
        return compile(read_text(Path(self.path), SUITE_BYTES), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        package = module.__name__.partition(".")[0]

        def import_beside(
            name: str,
            module_globals: Mapping[str, object] | None = None,
            module_locals: Mapping[str, object] | None = None,
            fromlist: Sequence[str] | None = (),
            level: int = 0,
        ) -> Any:
            top = name.partition(".")[0]
            if level or not _is_beside(top, _folders[package]):
                return builtins.__import__(name, module_globals, module_locals, fromlist, level)
            found = builtins.__import__(f"{package}.{name}", module_globals, module_locals, fromlist)
            return found if fromlist else import_module(f"{package}.{top}")

        vars(module)["__builtins__"] = {**vars(builtins), "__import__": import_beside}
        super().exec_module(module)


def _is_beside(name: str, folder: Path) -> bool:
    if name in sys.stdlib_module_names:
        return False
    if (folder / f"{name}.py").is_file() or (folder / name / "__init__.py").is_file():
        return True
    # A folder with no __init__.py yields to an installed package, as in Python, unless that one is ours.
    ours = name in ("inspector", "providers", "recorder")
    return (folder / name).is_dir() and (ours or (name not in sys.modules and not PathFinder.find_spec(name)))
