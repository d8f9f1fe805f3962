"""What a file or a loaded function says and refers to, for the digest of a user's code."""

import ast
import dis
import linecache
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType, FunctionType

_FUNCTION_NODES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_DOCUMENTED_NODES = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """Yield a code object, and those of all the functions and classes inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _drop_docstrings(tree: ast.AST) -> None:
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED_NODES) and ast.get_docstring(node) is not None:
            del node.body[0]


@lru_cache(maxsize=1024)
def file_text(source: bytes) -> tuple[str | bytes, list[str]]:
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
            line = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
            by_line[line] = by_line.get(line, "") + ast.unparse(node)
    return {
        code: by_line[code.co_firstlineno]
        for code in nested_code(compiled)
        if code.co_firstlineno in by_line
    }


def function_text(function: FunctionType) -> str | None:
    """Return a function's source without comments or layout, if that source is what runs.

    A file may have been edited since it was imported, and a prompt keeps no source at all.
    """
    lines = linecache.getlines(function.__code__.co_filename, function.__globals__)
    return _texts_by_code("".join(lines)).get(function.__code__)


def _instructions(function: FunctionType) -> Iterator[dis.Instruction]:
    for code in nested_code(function.__code__):
        yield from dis.get_instructions(code)


def global_names(function: FunctionType) -> list[str]:
    """Return the global names that a function reads."""
    loads = (
        step for step in _instructions(function) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    )
    return sorted({load.argval for load in loads})


def used_names(function: FunctionType) -> set[str]:
    """Return the global names and the attributes that a function uses."""
    return {name for code in nested_code(function.__code__) for name in code.co_names}


def string_constants(function: FunctionType) -> set[str]:
    """Return the strings that are written in a function."""
    found = set()
    pending = [constant for code in nested_code(function.__code__) for constant in code.co_consts]
    while pending:
        constant = pending.pop()
        if isinstance(constant, tuple | frozenset):
            pending += constant
        elif isinstance(constant, str):
            found.add(constant)
    return found


def imported_names(function: FunctionType) -> list[str]:
    """Return what a function's own import statements name."""
    names = []
    instructions = [step for step in _instructions(function) if step.opname != "EXTENDED_ARG"]
    for index, instruction in enumerate(instructions):
        if instruction.opname == "IMPORT_NAME":
            level = instructions[index - 2].argval
            members = instructions[index - 1].argval or ()
            names += _named_by_import(level, instruction.argval, members)
    return names
