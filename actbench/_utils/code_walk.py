"""Feeds a value into one hash, with all of the user's code and values that it reaches.

An imported file of the user's counts whole, and so does each file that it imports. The running
script or notebook counts only as far as it is reached, so the lines that call `actbench.run` are no
part of it. What is loaded counts beside the text, as a script may have changed it. Installed
libraries count by name alone.
"""

import ast
import copyreg
import dis
import hashlib
import importlib
import importlib.util
import io
import linecache
import logging
import os
import pkgutil
import re
import sys
import threading
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import MISSING, Field
from functools import cached_property, lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from actbench._utils.user_files import (
    folder_of_file,
    import_root,
    is_installed,
    package_of,
    use_helpers,
)

# What Python and pydantic put into a class or a module. The other members say the same, or it
# differs between processes and shapes no result.
_GENERATED = re.compile(
    r"_abc_.*|__(actbench_|annotat|conditional_annotations|pydantic_(?!fields__)).*"
    r"|__(abstractmethods|builtins|cached|class_vars|classdictcell|dataclass_params|dict|doc"
    r"|firstlineno|loader|match_args|module|name|orig_bases|package|parameters|replace|signature"
    r"|slotnames|spec|static_attributes|warningregistry|weakref)__"
)
_HOLD_NO_RESULT = (
    logging.Logger,
    type(threading.Lock()),
    type(threading.RLock()),
    type(os.environ),
)
_IMPORTS_BY_NAME = {"import_module", "__import__"}
_READS_VARIABLES = {"environ", "getenv"}
_FUNCTION_NODES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_DOCUMENTED_NODES = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


class CodeHasher:
    """Hashes a value, and keeps what it learns on the way about the code that the value reaches."""

    def __init__(self, own_packages: set[str]) -> None:
        self.hash = hashlib.sha256()
        self.modules: set[str] = set()  # the user's, by name
        self.source_folders: set[Path] = set()  # their folders
        self.helper_folders: list[Path] = []  # of those that were named as FILE.py
        self.strings: set[str] = set()  # which may name files
        self.variables: set[str] = set()  # strings that may name variables of the environment
        self.unreadable: list[str] = []  # the types of the objects that cannot be looked into
        self._own_packages = own_packages
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each value, so that no id is reused
        self.texts: dict[str, str | bytes] = {}  # of whole files, by path

    def add(self, root: Any) -> None:
        """Add a value, and then the files that it led to."""
        pending = [root]
        while pending:
            value = pending.pop()
            if value is None or isinstance(value, int | float | complex | str | bytes):
                self.hash.update(f"{value!r};".encode())
                if isinstance(value, str):
                    self.strings.add(value)
            elif id(value) in self._seen:
                self.hash.update(f"#{self._seen[id(value)][0]};".encode())
            else:
                # Whether equal tuples are one object is up to the compiler.
                if not isinstance(value, tuple | frozenset):
                    self._seen[id(value)] = (len(self._seen), value)
                parts = self._parts(value)
                self.hash.update(f"({len(parts)}".encode())
                pending += reversed(parts)
        self.hash.update(repr(sorted(map(repr, self.texts.values()))).encode())

    def _is_users(self, module_name: str | None) -> bool:
        package = package_of(module_name)
        if package == "actbench":
            return False
        return package in self._own_packages or not is_installed(package)

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple):
            return list(value)
        if type(value) in (set, frozenset):
            return sorted(value, key=repr)
        if type(value) in (dict, MappingProxyType):
            return list(value.items())
        if isinstance(value, ModuleType):
            if not self._is_users(value.__name__):
                return [value.__name__]
            self._add_module(value.__name__, vars(value))
            return [item for item in _members(value) if item[0] not in ("__file__", "__path__")]
        if isinstance(value, type):
            if not self._is_users(value.__module__):
                return [package_of(value.__module__), value.__qualname__]
            if module := sys.modules.get(value.__module__):
                self._add_module(value.__module__, vars(module))
            return [value.__bases__, *_members(value)]
        if isinstance(value, FunctionType):
            return self._function_parts(value)
        if isinstance(value, PurePath):
            return ["path", str(value)]
        try:
            return _object_parts(value)
        except Exception:  # anything can happen in a library's object
            self.unreadable.append(f"{type(value).__module__}.{type(value).__qualname__}")
            return [type(value)]

    def _function_parts(self, function: FunctionType) -> list[Any]:
        module_name = function.__globals__.get("__name__", "__main__")
        closure = [_contents(cell) for cell in function.__closure__ or ()]
        if not self._is_users(module_name):
            # A library's function may wrap the user's, or have been made from the user's values.
            is_made = "<locals>" in function.__qualname__
            held = getattr(function, "__wrapped__", closure if is_made else None)
            return [package_of(function.__module__), function.__name__, held]
        self._add_module(module_name, function.__globals__)
        constants = _string_constants(function)
        used = _used_names(function)
        self.strings |= constants
        if used & _READS_VARIABLES:
            self.variables |= constants
        names = [name for name in _global_names(function) if name != "__name__"]
        return [
            _function_text(function) or function.__code__,
            function.__defaults__,
            function.__kwdefaults__,
            vars(function),
            closure,
            [(name, function.__globals__.get(name)) for name in names],
            list(self._imported_modules(function)),
            self._modules_beside(function) if used & _IMPORTS_BY_NAME else None,
        ]

    def _imported_modules(self, function: FunctionType) -> Iterator[ModuleType]:
        package = function.__globals__.get("__package__")
        for name in _imported_names(function):
            try:
                absolute = importlib.util.resolve_name(name, package)
                if self._is_users(absolute):
                    yield importlib.import_module(absolute)
            except ImportError:  # it names a module's member, or something optional
                continue

    def _modules_beside(self, function: FunctionType) -> list[ModuleType]:
        """Add all that a function may import by a name that it works out. Return what is loaded."""
        file = function.__globals__.get("__file__")
        package = function.__globals__.get("__package__")
        pending = [(str(Path(file).parent) if file else ".", f"{package}." if package else "")]
        loaded = []
        while pending:
            folder, prefix = pending.pop()
            for _, name, is_package in pkgutil.iter_modules([folder], prefix):
                spec = _find(name) if self._is_users(name) else None
                if spec and spec.origin != file:
                    self._add_file(name, spec.origin, spec.parent)
                    loaded += [sys.modules[name]] if name in sys.modules else []
                if is_package:
                    pending.append((str(Path(folder, name.rpartition(".")[2])), f"{name}."))
        return loaded

    def _add_module(self, name: str, namespace: dict[str, Any]) -> None:
        if name in self.modules and namespace.get("__file__") in self.texts:
            return
        self.modules.add(name)
        module = sys.modules.get(name)
        if module and (folder := folder_of_file(module)):
            self.helper_folders.append(folder)
            use_helpers(folder)
        if module and (root_folder := import_root(module)):
            self.source_folders.add(root_folder)
        if name not in ("__main__", "__mp_main__"):
            self._add_file(name, namespace.get("__file__"), namespace.get("__package__"))

    def _add_file(self, name: str, file: str | None, package: str | None) -> None:
        """Add a file's text, and that of each file of the user's that it imports. None is run."""
        if file is None or file in self.texts or not Path(file).is_file():
            return
        self.modules.add(name)
        self.source_folders.add(Path(file).parent)
        self.texts[file], imports = _file_text(Path(file).read_bytes())
        for imported in imports:
            if imported.startswith(".") and not package:
                continue
            parts = importlib.util.resolve_name(imported, package).split(".")
            for depth in range(len(parts) if self._is_users(parts[0]) else 0):
                if spec := _find(".".join(parts[: depth + 1])):
                    self._add_file(spec.name, spec.origin, spec.parent)


def _find(name: str) -> ModuleSpec | None:
    """Return where a module would be imported from, without importing its package."""
    parent, dot, _ = name.rpartition(".")
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    if not dot:
        return importlib.util.find_spec(name)
    package = _find(parent)
    folders = package and package.submodule_search_locations
    spec = PathFinder.find_spec(name.rpartition(".")[2], list(folders)) if folders else None
    if spec:
        spec.name = name
    return spec


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None


def _members(owner: type | ModuleType) -> list[tuple[str, Any]]:
    """Return what a class or a module defines."""
    members = []
    for name, value in sorted(vars(owner).items()):
        code = getattr(getattr(value, "__wrapped__", value), "__code__", None)
        by_dataclass = isinstance(code, CodeType) and "__create_fn__" in code.co_qualname
        if not by_dataclass and not _GENERATED.fullmatch(name):
            members.append((name, value))
    return members


def _torch_module_parts(module: Any) -> list[Any]:
    """Return a module's code, layers and weights. Pickle refuses many, as under `weight_norm`."""
    torch = sys.modules["torch"]
    if isinstance(module, torch.jit.ScriptModule):
        with zipfile.ZipFile(io.BytesIO(module.save_to_buffer())) as archive:
            names = [name for name in archive.namelist() if "debug_pkl" not in name]
            files = {name: archive.read(name) for name in names if "serialization_id" not in name}
        # Its classes declare their constants in no fixed order.
        return [
            sorted(data.splitlines(), key=lambda line: line * (b": Final[" in line))
            if name.endswith(".py")
            else hashlib.sha256(data).digest()
            for name, data in files.items()
        ]
    # Hooks are kept under numbers that count up in each process.
    state = {
        name: list(value.values()) if "_hooks" in name and isinstance(value, dict) else value
        for name, value in vars(module).items()
    }
    if isinstance(module, torch.fx.GraphModule):  # its graph says no more than its `_code`
        bookkeeping = ("_graph", "_lineno_map", "_prologue_start", "_tracer_cls", "meta")
        return [{name: value for name, value in state.items() if name not in bookkeeping}]
    return [type(module), state]


def _object_parts(value: Any) -> list[Any]:
    """Return what makes up any other object: for most, what pickle would save. It may raise."""
    torch = sys.modules.get("torch")
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, Field):
        given = [part for part in (value.default, value.default_factory) if part is not MISSING]
        return [*given, *value.metadata.items()]
    if isinstance(value, _HOLD_NO_RESULT) or value is sys.stdout or value is sys.stderr:
        return []
    if torch and isinstance(value, torch.nn.Module):
        return _torch_module_parts(value)
    if torch and isinstance(value, torch.Tensor):
        if torch.nn.parameter.is_lazy(value):
            return ["lazy"]
        dense = value.detach().cpu().dequantize() if value.is_quantized else value.detach().cpu()
        flat = dense.to_dense().contiguous().view(-1)
        return [str(value.dtype), tuple(value.shape), flat.view(torch.uint8).numpy()]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).digest()]
    if hasattr(value, "__wrapped__"):  # a classmethod, a cached or a compiled function
        if hasattr(value, "cache_clear"):  # what it keeps may be from a file that has changed
            value.cache_clear()
        return [value.__wrapped__]
    reducer = copyreg.dispatch_table.get(type(value))
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


# What a file or a loaded function says, and what it refers to.


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    """Yield a code object, and those of all the functions and classes inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


def _drop_docstrings(tree: ast.AST) -> None:
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED_NODES) and ast.get_docstring(node) is not None:
            del node.body[0]


@lru_cache(maxsize=1024)
def _file_text(source: bytes) -> tuple[str | bytes, list[str]]:
    """Return a file without its comments, docstrings and layout, and all that it imports."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # such as a compiled module
        return source, []
    _drop_docstrings(tree)
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            members = [alias.name for alias in node.names]
            imports += _named_by_import(node.level, node.module or "", members)
    return ast.unparse(tree), imports


def _named_by_import(level: int, module: str, members: Iterable[str]) -> list[str]:
    """Return the names that may be modules in one import, such as `.net` and `.net.Net`."""
    separator = "." if module else ""
    module = "." * level + module
    return [module, *(module + separator + member for member in members)]


@lru_cache(maxsize=64)
def _texts_by_code(source: str) -> dict[CodeType, str]:
    """Return the text of each function in a file, by the code that it compiles to."""
    try:
        tree = ast.parse(source)
        compiled = compile(tree, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):  # such as a notebook's cell with a top-level await
        return {}
    _drop_docstrings(tree)
    by_line: dict[int, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, _FUNCTION_NODES):
            line = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
            by_line[line] = by_line.get(line, "") + ast.unparse(node)
    return {
        code: by_line[code.co_firstlineno]
        for code in _nested_code(compiled)
        if code.co_firstlineno in by_line
    }


def _function_text(function: FunctionType) -> str | None:
    """Return a function's source without comments or layout, if that source is what runs.

    A file may have been edited since it was imported, and a prompt keeps no source at all.
    """
    lines = linecache.getlines(function.__code__.co_filename, function.__globals__)
    return _texts_by_code("".join(lines)).get(function.__code__)


def _instructions(function: FunctionType) -> Iterator[dis.Instruction]:
    for code in _nested_code(function.__code__):
        yield from dis.get_instructions(code)


def _global_names(function: FunctionType) -> list[str]:
    """Return the global names that a function reads."""
    loads = (
        step for step in _instructions(function) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    )
    return sorted({load.argval for load in loads})


def _used_names(function: FunctionType) -> set[str]:
    """Return the global names and the attributes that a function uses."""
    return {name for code in _nested_code(function.__code__) for name in code.co_names}


def _string_constants(function: FunctionType) -> set[str]:
    """Return the strings that are written in a function."""
    found = set()
    pending = [constant for code in _nested_code(function.__code__) for constant in code.co_consts]
    while pending:
        constant = pending.pop()
        if isinstance(constant, tuple | frozenset):
            pending += constant
        elif isinstance(constant, str):
            found.add(constant)
    return found


def _imported_names(function: FunctionType) -> list[str]:
    """Return what a function's own import statements name."""
    names = []
    instructions = [step for step in _instructions(function) if step.opname != "EXTENDED_ARG"]
    for index, instruction in enumerate(instructions):
        if instruction.opname == "IMPORT_NAME":
            level = instructions[index - 2].argval
            members = instructions[index - 1].argval or ()
            names += _named_by_import(level, instruction.argval, members)
    return names
