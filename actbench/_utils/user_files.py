"""Runs a user's FILE.py, which can import the helpers that lie beside it.

Python has one module for each name, and two folders may each have a `features.py`. So the helpers
of one folder at a time are in `sys.modules`, and their namesakes are set aside.
"""

import importlib.util
import linecache
import site
import sys
import sysconfig
import threading
import traceback
from collections.abc import Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from actbench._utils.records import digest
from actbench.errors import InputError

LIBRARY_FOLDERS = (
    sysconfig.get_path("stdlib"),
    sysconfig.get_config_var("DESTSHARED") or sysconfig.get_path("stdlib"),  # its compiled part
    *site.getsitepackages(),
    site.getusersitepackages(),
)
_FILE_PREFIX = "actbench_user_"

_lock = threading.RLock()
_folders: list[Path] = []  # of the files that this command has run. The first is in use
_set_aside: list[ModuleType] = []
_files: dict[str, ModuleType] = {}  # that this command has run, by their modules' names


def package_of(module_name: str | None) -> str:
    """Return the name of a module's top-level package."""
    return (module_name or "builtins").partition(".")[0]


def _library_has(package: str) -> bool:
    in_python = package in sys.stdlib_module_names
    return in_python or PathFinder.find_spec(package, LIBRARY_FOLDERS) is not None


@cache
def is_installed(package: str) -> bool:
    """Return whether a top-level package is imported from Python's own or from site-packages."""
    try:
        spec = None if package == "__main__" else importlib.util.find_spec(package)
    except ValueError:  # a module that was made in memory
        return False
    if spec is None or not spec.has_location:  # missing, built in, or a folder of packages
        return _library_has(package)
    return any(Path(str(spec.origin)).is_relative_to(folder) for folder in LIBRARY_FOLDERS)


def import_root(module: ModuleType) -> Path | None:
    """Return the folder from which a module's top-level package was imported."""
    file = vars(module).get("__file__")
    if not file:
        return None
    depth = module.__name__.count(".") + ("__path__" in vars(module))
    return Path(file).resolve().parents[depth]


def folder_of_file(module: ModuleType) -> Path | None:
    """Return the folder of a module that `run_file` made, and None for any other."""
    return import_root(module) if module.__name__.startswith(_FILE_PREFIX) else None


class _HelperLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Compile the source. Cached bytecode misses an edit of the same size and second."""
        return self.source_to_code(self.get_data(self.path), self.path)


class _HelperFinder:
    """Looks beside the file in use before it looks anywhere else, but hides no library."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package = package_of(name)
        folder = next((folder for folder in _folders if _has_helper(folder, package)), None)
        spec = PathFinder.find_spec(name, path or [str(folder)]) if folder else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _HelperLoader(name, spec.loader.path)
        return spec


def _has_helper(folder: Path, package: str) -> bool:
    if package in ("actbench", "__main__"):
        return False
    spec = PathFinder.find_spec(package, [str(folder)])
    is_plain_folder = spec and not spec.origin
    if is_plain_folder and not any(Path(folder, package).rglob("*.py")):
        return False
    return spec is not None and not _library_has(package)


def _is_helper(module: ModuleType) -> bool:
    return isinstance(vars(module).get("__loader__"), _HelperLoader)


def _loaded_from(module: ModuleType) -> Path | None:
    """Return `import_root`, also for a folder of modules that has no `__init__.py`."""
    places = [] if vars(module).get("__file__") else list(vars(module).get("__path__", ()))
    if places:
        return Path(places[0]).resolve().parents[module.__name__.count(".")]
    return import_root(module)


def use_helpers(folder: Path) -> None:
    """Have imports find the modules in a folder, whatever else has their names."""
    import cloudpickle

    with _lock:
        if _folders[:1] == [folder]:
            return
        if _HelperFinder not in sys.meta_path:
            sys.meta_path.insert(0, _HelperFinder)
        if str(folder) not in sys.path:
            sys.path.append(str(folder))  # for other processes
        _folders[:] = dict.fromkeys([folder, *_folders])
        own = {path.stem for path in folder.iterdir() if path.stem in sys.modules}
        own = {package for package in own if _has_helper(folder, package)}
        for name, module in list(sys.modules.items()):
            if package_of(name) in own and _loaded_from(module) != folder:
                cloudpickle.register_pickle_by_value(module)  # as its name no longer says which
                _set_aside.append(sys.modules.pop(name))
        for module in [module for module in _set_aside if _loaded_from(module) == folder]:
            _set_aside.remove(module)
            sys.modules[module.__name__] = module


def forget_files() -> None:
    """Have files and their helpers run again when next named, and put back what was set aside."""
    with _lock:
        for name, module in list(sys.modules.items()) if _folders else ():
            if isinstance(module, ModuleType) and _is_helper(module):
                del sys.modules[name]
        for module in reversed(_set_aside):
            if not _is_helper(module):
                sys.modules[module.__name__] = module
        for kept in (_folders, _set_aside, _files):
            kept.clear()


def run_file(path: Path) -> ModuleType:
    """Return a Python file as a module. It runs once in a command."""
    import cloudpickle

    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    source = path.read_bytes()
    name = _FILE_PREFIX + digest([str(path), source.hex()])[:16]
    if name in _files:
        return _files[name]
    importlib.invalidate_caches()  # a helper may be new
    linecache.checkcache()  # which the digest of its code reads
    use_helpers(path.parent)
    spec = importlib.util.spec_from_loader(
        name, SourceFileLoader(name, str(path)), is_package=False
    )
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except Exception as error:  # anything can happen in a user's file
        del sys.modules[name]
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f"{path}, line {lines[-1]}," if lines else path
        raise InputError(f"{where} does not load: {type(error).__name__}: {error}.") from error
    cloudpickle.register_pickle_by_value(module)  # no other process could import it by that name
    _files[name] = module
    return module
