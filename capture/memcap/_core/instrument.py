"""Hooks a Python function from the inside, by giving it new code.

A wrapper would add a frame: to tracebacks, to the count that places a warning, and to what Dynamo compiles. Here the
function keeps its identity, file and line numbers, and references that were taken earlier see the hook too. It becomes

    def function(parameters):
        if is_compiling():
            BODY
        else:
            with hook(parameters) as scope:
                BODY, with each `return x` as `return scope(x)`

cloudpickle and dill copy the code of any function that they cannot import by name. So this is only for what a library
defines at its top level: never for a closure, nor for the program's own (see overlays.py). dill also copies the globals
of a closure's module, so the hooks are kept among the builtins, which no pickler copies.
"""

import ast
import builtins
import contextlib
import copy
import functools
import inspect
import itertools
import linecache
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from memcap import _agent
from memcap._core import current, guard
from memcap._core.imports import when_imported

_SCOPE = "_memcap_scope"
_IS_COMPILING = "_memcap_is_compiling"
_numbers = itertools.count()
_originals: "weakref.WeakKeyDictionary[FunctionType, CodeType]" = weakref.WeakKeyDictionary()


def bracket(
    function: Any, before: Callable[..., object] | None = None, after: Callable[..., object] | None = None
) -> None:
    """Call `state = before(*parameters)` as `function` starts, and `after(state, result, error)` as it ends.

    The parameters are the function's own, in order, with *args as a tuple and **kwargs as a dict. With no `before`,
    the state is the first of them. Neither is called while PyTorch compiles, or with no recording, or from the other.
    Dynamo and debuggers do not see them, and their failure is a warning.
    """
    insert(function, _agent.hook(before, after))


def watch(
    owner: object,
    name: str,
    before: Callable[..., object] | None = None,
    after: Callable[..., object] | None = None,
    *,
    needed_for: str | None = None,
) -> None:
    """bracket() for a private name, which any release may move. `needed_for` is what a warning then says is lost."""
    with guard.placing(needed_for) if needed_for else contextlib.suppress(Exception):
        bracket(getattr(owner, name), before, after)


def insert(function: Any, hook: Callable[..., object], *, in_compiler: bool = False) -> None:
    """The same for a hook in C. Behind decorators, it is the innermost function that changes.

    `in_compiler` is for a function of Dynamo's own, which is never traced, and whose hook must run while that compiles.
    """
    function = inspect.unwrap(getattr(function, "__func__", function))
    code = _rewrite(function.__code__, hook, "False" if in_compiler else f"{_IS_COMPILING}()")
    _originals.setdefault(function, function.__code__)
    function.__code__ = code
    _hide_from_dill()


def remove_all() -> None:
    """At exit: the interpreter is about to clear the names that the hooks are kept under."""
    for function, code in list(_originals.items()):
        function.__code__ = code
    _originals.clear()


@functools.cache
def _hide_from_dill() -> None:
    """With `recurse`, dill copies each global or builtin that a function names, and that those which it names do."""

    def cover(detect: Any) -> None:
        find = detect.nestedglobals

        @functools.wraps(find)
        def find_in_original(func: object, recurse: bool = True) -> Any:
            return find(next((code for each, code in list(_originals.items()) if each.__code__ is func), func), recurse)

        detect.nestedglobals = find_in_original

    when_imported("dill.detect", cover)


def _rewrite(code: CodeType, hook: Callable[..., object], is_traced: str) -> CodeType:
    """Hooks that the code already has are kept."""
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise TypeError(f"{code.co_name} is a generator")
    definition = _parse(code)
    hook_names = [name for name in code.co_names if name.startswith("_memcap_hook")]
    if not hook_names and set(_compile(definition, code).co_names) != set(code.co_names):
        raise ValueError(f"the source of {code.co_name} is not what is running")
    hook_names.append(f"_memcap_hook{next(_numbers)}")
    vars(builtins).update({hook_names[-1]: hook, _IS_COMPILING: current.is_compiling})
    _wrap_body(definition, hook_names, is_traced)
    return _compile(definition, code)


def _parse(code: CodeType) -> ast.FunctionDef:
    lines = inspect.getblock(linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :])
    if not lines:
        raise OSError(f"the source of {code.co_name} is not there")
    # Keeping the indentation keeps the columns that tracebacks underline.
    is_indented = lines[0][0].isspace()
    padding = "\n" * (code.co_firstlineno - 2) + "if 1:\n" if is_indented else "\n" * (code.co_firstlineno - 1)
    statement = ast.parse(padding + "".join(lines)).body[0]
    definition = statement.body[0] if isinstance(statement, ast.If) else statement
    if not isinstance(definition, ast.FunctionDef) or definition.name != code.co_name:
        raise ValueError(f"the source of {code.co_name} is not what is running")
    return definition


def _compile(definition: ast.FunctionDef, original: CodeType) -> CodeType:
    """Inside a function that declares the original's free variables, so that its closure still fits."""
    module: Any = ast.parse(f"def outer({', '.join(original.co_freevars)}): pass")
    module.body[0].body = [definition]
    code = compile(module, original.co_filename, "exec", dont_inherit=True)
    for name in ("outer", definition.name):
        code = next(value for value in code.co_consts if isinstance(value, CodeType) and value.co_name == name)
    if code.co_freevars != original.co_freevars:
        raise ValueError(f"the source of {original.co_name} is not what is running")
    qualified: Any = {"co_qualname": original.co_qualname} if hasattr(original, "co_qualname") else {}
    return code.replace(co_flags=original.co_flags, **qualified)


class _PassResults(ast.NodeTransformer):
    def __init__(self, scope: str) -> None:
        self.scope = scope

    def visit_Return(self, node: ast.Return) -> ast.Return:
        if node.value is not None:
            scope = ast.copy_location(ast.Name(self.scope, ast.Load()), node.value)
            node.value = ast.copy_location(ast.Call(scope, [node.value], []), node.value)
        return node

    def visit_Global(self, node: ast.stmt) -> ast.Pass:
        """The first copy of the body has declared it, and a second declaration would be an error."""
        return ast.copy_location(ast.Pass(), node)

    visit_Nonlocal = visit_Global

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.FunctionDef:
        return node


def _wrap_body(definition: ast.FunctionDef, hook_names: list[str], is_traced: str) -> None:
    arguments = definition.args
    parameters = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg]
    passed = ", ".join(parameter.arg for parameter in parameters if parameter)
    items = ", ".join(f"{name}({passed}) as {_SCOPE}{index}" for index, name in enumerate(hook_names))
    shell: Any = ast.parse(f"if {is_traced}: pass\nelse:\n with {items}: pass").body[0]

    kept = int(ast.get_docstring(definition) is not None)
    body = definition.body[kept:] or [shell.body[0]]
    for node in ast.walk(shell):
        if hasattr(node, "lineno"):
            node.lineno = node.end_lineno = body[0].lineno  # type: ignore[attr-defined]
            node.col_offset = node.end_col_offset = body[0].col_offset  # type: ignore[attr-defined]
    shell.body = copy.deepcopy(body)
    for index in range(len(hook_names)):
        body = [_PassResults(f"{_SCOPE}{index}").visit(line) for line in body]
    shell.orelse[0].body = body
    definition.body = [*definition.body[:kept], shell]
