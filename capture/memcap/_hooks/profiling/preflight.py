"""Looks for a configuration's hooks before the command starts, and runs none of their code.

memcap runs this as a script: preflight.py CONFIGURATION COMMAND... It complains only of what is surely missing, and
leaves the rest to the real import in the training process.
"""

from __future__ import annotations

import ast
import difflib
import json
import os
import pkgutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib.machinery import ModuleSpec
from pathlib import Path

MARK = "memcap-hook-problem: "  # capture/launcher/preflight.c looks for it
HOOK_KEYS = {
    "memory_hooks.pre_forward_hooks": "enable_memory_hooks",
    "memory_hooks.post_forward_hooks": "enable_memory_hooks",
    "memory_hooks.reset_state_hooks": "enable_memory_hooks",
    "saved_tensors_funcs": "enable_saved_tensors_hooks",
}
# These may choose another folder or another Python before the script starts.
_WRAPPERS = {"sh", "bash", "zsh", "make", "env", "uv", "conda", "mamba", "micromamba", "poetry", "pixi", "pdm"}


def complaint(places: Mapping[str, str], path: str, reason: str) -> str:
    return f"{places.get(path, 'config')}: cannot import the hook '{path}': {reason}"


def _suggestion(name: str, names: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(name, sorted(names), n=1)
    return f"; did you mean '{nearest[0]}'?" if nearest else ""


def lacks(module: str, name: str, names: Iterable[str]) -> str:
    return f"{module} has no '{name}'{_suggestion(name, names)}"


def extra_folders(places: Mapping[str, str]) -> list[str]:
    """Hooks are also looked for in the working directory, and beside the configuration's file."""
    files = {place.rpartition(":")[0] for place in places.values()}
    return [os.getcwd(), *sorted({os.path.dirname(os.path.abspath(file)) for file in files if os.path.isfile(file)})]


def _top_level(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)):
            yield from _top_level(child)


def _names_in(source: str | bytes) -> set[str] | None:
    """What a module defines; None where only running it can tell."""
    tree = ast.parse(source)
    names = {name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names}
    for node in _top_level(tree):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    uses = {getattr(node, "id", None) or getattr(node, "attr", None) for node in ast.walk(tree)}
    return None if names & {"*", "__getattr__"} or uses & {"globals", "exec"} else names


def _find(name: str, folders: list[str] | None) -> ModuleSpec | None:
    return next(filter(None, (finder.find_spec(name, folders) for finder in sys.meta_path)), None)


def _missing(parts: list[str], sure_of_path: bool) -> str | None:
    spec = _find(parts[0], None)
    if spec is None:
        advice = _suggestion(parts[0], (module.name for module in pkgutil.iter_modules()))
        return f"no module named '{parts[0]}'{advice or '; put its folder on PYTHONPATH'}" if sure_of_path else None
    for part in parts[1:]:
        folders = list(spec.submodule_search_locations or ())
        sys.modules.setdefault(spec.name, type(sys)(spec.name)).__path__ = folders  # namespace packages ask for it
        inner = _find(f"{spec.name}.{part}", folders) if folders else None
        if inner is None:
            is_source = (spec.origin or "").endswith(".py")
            names = _names_in(Path(spec.origin or "").read_bytes()) if is_source else None if spec.origin else set()
            if names is None or part in names:
                return None
            return lacks(spec.name, part, names | {module.name for module in pkgutil.iter_modules(folders)})
        spec = inner
    return "it is a module; name a function in it"


def _missing_from_main(name: str, sources: list[bytes]) -> str | None:
    names = _names_in(sources[0]) if len(sources) == 1 else None
    return None if names is None or name in names else lacks("the script", name, names)


def find_problem(settings: dict[str, object], command: list[str]) -> str | None:
    places: dict[str, str] = settings["places"]  # type: ignore[assignment]
    scripts = [word for word in command if word.endswith(".py") and os.path.isfile(word)]
    sources = [Path(script).read_bytes() for script in scripts]
    sys.path[:0] = [os.path.dirname(os.path.realpath(script)) for script in scripts]
    sys.path += extra_folders(places)
    wrapped = os.path.basename(command[0]) in _WRAPPERS or any(word.endswith(".sh") for word in command)
    moves_path = any(b"sys.path" in text for text in [*sources, *map(os.fsencode, command)])
    for key, switch in HOOK_KEYS.items():
        paths: list[str] = settings[key] if settings[switch] else []  # type: ignore[assignment]
        for path in paths:
            parts = path.split(".")
            try:
                if parts[0] == "__main__":
                    reason = _missing_from_main(parts[1], sources)
                else:
                    reason = None if parts[0] == "memcap" else _missing(parts, not wrapped and not moves_path)
            except SyntaxError as error:
                reason = f"line {error.lineno} of its module is not valid Python: {error.msg}"
            if reason:
                return complaint(places, path, reason)
    return None


if __name__ == "__main__":
    if sys.path[0] == os.path.dirname(os.path.realpath(__file__)):
        del sys.path[0]
    if problem := find_problem(json.loads(sys.argv[1]), sys.argv[2:]):
        print(MARK + problem)
