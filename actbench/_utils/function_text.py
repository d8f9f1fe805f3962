"""What a loaded function says and refers to, for the digest of a user's code."""

import ast
import copy
import dis
import linecache
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType

_FUNCTION_NODES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """Yield a code object, and those of all the functions and classes inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _without_docstring(node: ast.AST) -> str:
    if isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None:
        node = copy.copy(node)
        node.body = node.body[1:]
    return ast.unparse(node)


@lru_cache(maxsize=64)
def _texts_by_code(source: str) -> dict[CodeType, str]:
    """Return the text of each function in a file, by the code that it compiles to."""
    try:
        tree = ast.parse(source)
        compiled = compile(tree, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):  # such as a notebook's cell with a top-level await
        return {}
    by_line: dict[int, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, _FUNCTION_NODES):
            line = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
            by_line[line] = by_line.get(line, "") + _without_docstring(node)
    return {
        code: by_line[code.co_firstlineno]
        for code in nested_code(compiled)
        if code.co_firstlineno in by_line
    }


def source_text(function: FunctionType) -> str | None:
    """Return a function's source without comments or layout, if that source is what runs.

    A file may have been edited since it was imported, and a prompt keeps no source at all.
    """
    lines = linecache.getlines(function.__code__.co_filename, function.__globals__)
    return _texts_by_code("".join(lines)).get(function.__code__)


def _instructions(function: FunctionType) -> Iterator[dis.Instruction]:
    for code in nested_code(function.__code__):
        yield from dis.get_instructions(code)


def global_names(function: FunctionType) -> list[str]:
    """Return the global names that a function reads. Those that it assigns are only its state."""
    instructions = list(_instructions(function))
    read = {each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    assigned = {each.argval for each in instructions if each.opname == "STORE_GLOBAL"}
    return sorted(name for name in read - assigned if not name.startswith("__"))


def imported_names(function: FunctionType) -> list[str]:
    """Return what a function's own import statements name, such as `net`, `.net` or `net.Net`."""
    names = []
    instructions = [each for each in _instructions(function) if each.opname != "EXTENDED_ARG"]
    for index, instruction in enumerate(instructions):
        if instruction.opname == "IMPORT_NAME":
            level = instructions[index - 2].argval
            members = instructions[index - 1].argval or ()
            module = "." * level + instruction.argval
            separator = "." if instruction.argval else ""
            names += [module, *(module + separator + member for member in members)]
    return names
