"""Knows every live module, and gives each its place in a tree and an id.

Modules are noted as they are made, but placed only when something needs them placed: by then most have their parents.
"""

import threading
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from memcap import _agent
from memcap._core import instrument, state

# Parent's id, name, class.
Place = tuple[int, str, str]

# Models of one class that come and go are told apart up to a number; later ones take over a dead one's ids. A loop may
# make one in each step, so the number is small. But each optimizer adds one, for the trials of a search or the folds.
_FEWEST_GENERATIONS, _MOST_GENERATIONS = 8, 256
# While a model is being built, it is named each time that this much more is allocated, in case the host kills us.
_BUILDING_BYTES = 256 << 20


class Node(weakref.ref[nn.Module]):
    """The C side reads `id` and `call_flags`."""

    __slots__ = ("call_flags", "flags", "has_children", "id", "is_reused", "key", "name", "parent", "place")

    def __init__(self, module: nn.Module, callback: Any) -> None:
        self.key = id(module)
        self.id = self.call_flags = self.flags = 0
        self.parent: Node | None = None
        self.name = ""
        self.place: Place | None = None
        self.is_reused = self.has_children = False


_nodes: dict[int, Node] = {}  # by id(module), oldest first
_unsettled: dict[int, Node] = {}  # those that may have a parent or a flag that we do not know of
_retired: dict[Place, list[int]] = {}  # ids whose modules are dead
_lock = threading.RLock()
_converting = threading.local()
_last_id = _shape = _bytes_when_named = 0
_generations = _FEWEST_GENERATIONS


def install() -> None:
    from torch._subclasses.fake_tensor import FakeTensor
    from torch._subclasses.functional_tensor import FunctionalTensor

    symbolic = torch.fx.Proxy, FakeTensor, FunctionalTensor
    if not _agent.install_calls(Node, _nodes, _unsettled, _meet, symbolic):
        raise RuntimeError(f"PyTorch {torch.__version__} does not export autograd's counters")
    instrument.insert(nn.Module._wrapped_call_impl, _agent.enter_call)
    instrument.bracket(nn.Module.__init__, after=_born)
    instrument.bracket(nn.Module.__setstate__, after=_born)
    instrument.bracket(nn.Module._apply, _before_conversion, _after_conversion)
    instrument.bracket(nn.Module.compile, after=lambda module, *_: add_flags(module, _agent.MODULE_COMPILED))
    instrument.bracket(nn.Module._replicate_for_data_parallel, after=_replicated)


def begin() -> None:
    """A new recording starts with no ids."""
    global _lock, _last_id, _generations
    _lock = threading.RLock()
    _last_id, _generations = 0, _FEWEST_GENERATIONS
    _retired.clear()
    for node in list(_nodes.values()):
        node.id, node.place, node.is_reused = 0, None, False
        _unsettled[node.key] = node


def end() -> None:
    """A model that never ran still gets its name and roles."""
    refresh()


def track(module: nn.Module) -> Node:
    node = _nodes.get(id(module))
    if node is None:
        node = _nodes[id(module)] = _unsettled[id(module)] = Node(module, _on_death)
    return node


def note_optimizer() -> None:
    global _generations
    _generations = min(_generations + 1, _MOST_GENERATIONS)


def add_flags(module: nn.Module, flags: int) -> None:
    node = track(module)
    if flags & ~node.flags:
        node.flags |= flags
        _define(node)


def settle() -> None:
    """Place the modules that are new."""
    if _unsettled and _agent.is_recording():
        _rebuild()


def refresh() -> None:
    """Also record every role that is new, and notice a change among the old modules."""
    global _shape
    settle()
    if _agent.scan_modules() != _shape and _agent.is_recording():
        _rebuild()
        _shape = _agent.scan_modules()


def _in_compiler() -> bool:
    """Older releases do not say is_compiling() to the code that Dynamo itself runs."""
    return torch._guards.CompileContext.try_get() is not None


def _born(module: nn.Module, *_: object) -> None:
    global _bytes_when_named
    if not _in_compiler():
        track(module)
    if _agent.cpu_bytes() - _bytes_when_named > _BUILDING_BYTES and not _agent.has_made_calls():
        _bytes_when_named = _agent.cpu_bytes()
        settle()


def _died(node: Node) -> None:
    if _nodes.get(node.key) is node:
        del _nodes[node.key]
        _unsettled.pop(node.key, None)
    _retire(node)
    if node.has_children:
        _unsettled[0] = node  # any that outlive it are roots now


_on_death = _agent.unseen(_died)


def _retire(node: Node) -> None:
    if node.place is not None:
        _retired.setdefault(node.place, []).append(node.id)
        node.place = None


def _replicated(module: nn.Module, replica: nn.Module | None, _: object) -> None:
    """DataParallel's copies, which it makes anew for each call, count as the original."""
    if replica is not None and _agent.module_id(module):
        node, original = track(replica), _nodes[id(module)]
        node.id, node.call_flags = original.id, original.call_flags
        del _unsettled[node.key]


def _before_conversion(module: nn.Module, *_: object) -> nn.Module | None:
    """`.to()` and the like. It recurses, and only the outermost one matters."""
    if getattr(_converting, "active", False) or not state.wake() or _in_compiler():
        return None
    _adopt(module)
    _converting.active = True
    return module


def _after_conversion(module: nn.Module | None, *_: object) -> None:
    if module is not None:
        _converting.active = False
        _adopt(module)


def _adopt(module: nn.Module) -> None:
    """Name one subtree without a search for its parent, as a model may be moved one layer at a time."""
    with _lock:
        top = track(module)
        line = _ancestors(top)[:0:-1]
        seen = {node.key for node in (*line, top)}
        waiting = [top]
        while waiting:  # in the order of named_modules(), which decides who owns a tied weight
            line.append(node := waiting.pop())
            children = []
            for name, child in _children(node):
                if child.key not in seen and (not _has_parent(child) or child.parent is node):
                    child.parent, child.name = node, name
                    seen.add(child.key)
                    children.append(child)
            waiting += reversed(children)
        if any(_holds(node(), "_parameters", "_buffers") for node in line):
            _name(line)


def _meet(module: nn.Module) -> None:
    """The module is being called, and it or some other is not placed yet."""
    if _agent.is_dormant() and not (next(module.parameters(), None) is not None and state.wake()):
        return
    # The graphs that a compiler makes, unseen by us, are the inside of a compiled region.
    if id(module) not in _nodes and (isinstance(module, torch.fx.GraphModule) or _in_compiler()):
        return
    with _lock:
        node = track(module)
        # Hugging Face's models make a loss module for each call. A search for its parent each time would be slow.
        if not node.id and not _holds(module, "_modules", "_parameters") and _retired.get(_place_of(node, module)):
            _unsettled.pop(node.key, None)
            node.call_flags = _agent.CALL_ROOT
            _name([node])
        if _unsettled or not node.id:
            _rebuild(node)


def _holds(module: nn.Module | None, *kinds: str) -> bool:
    found = (getattr(module, "__dict__", {}).get(kind) for kind in kinds)
    return any(value is not None for mapping in found if mapping for _, value in mapping.items())


def _children(node: Node) -> Iterator[tuple[str, Node]]:
    children = getattr(node(), "__dict__", {}).get("_modules")
    for name, child in list(children.items()) if children else ():
        if isinstance(child, nn.Module):
            yield name, track(child)


def _has_parent(node: Node) -> bool:
    return node.parent is not None and node.parent() is not None


def _ancestors(node: Node) -> list[Node]:
    """Itself first."""
    line = [node]
    while _has_parent(line[-1]):
        assert line[-1].parent
        line.append(line[-1].parent)
    return line


def _is_replica(node: Node) -> bool:
    return bool(node.id) and node.place is None


def _find_parents() -> dict[int, list[Node]]:
    """Give each module one parent: the one that it has, if that still holds it, or else the oldest that does."""
    everything = [node for node in list(_nodes.values()) if not _is_replica(node)]
    seen = {node.key for node in everything}
    holders: dict[int, tuple[Node, str]] = {}
    edges = []
    for node in everything:
        for name, child in _children(node):
            edges.append((node, name, child))
            if child.key not in holders or (child.parent is node and child.name == name):
                holders[child.key] = node, name
            if child.key not in seen:
                seen.add(child.key)
                everything.append(child)
    held: dict[int, list[Node]] = {}
    for node, name, child in edges:
        if holders[child.key][0] is node and holders[child.key][1] == name:
            held.setdefault(node.key, []).append(child)
    return _grow_trees(everything, holders, held)


def _grow_trees(
    everything: list[Node], holders: dict[int, tuple[Node, str]], held: dict[int, list[Node]]
) -> dict[int, list[Node]]:
    """Each root's tree, in the order of named_modules(). Of modules that hold each other, the oldest is the root."""
    trees: dict[int, list[Node]] = {}
    placed: set[int] = set()
    for root in sorted(everything, key=lambda node: node.key in holders):
        waiting = [root]
        while waiting:
            node = waiting.pop()
            if node.key not in placed:
                placed.add(node.key)
                node.parent, node.name = (None, "") if node is root else holders[node.key]
                trees.setdefault(root.key, []).append(node)
                waiting += reversed(held.get(node.key, ()))
    return trees


def _rebuild(called: Node | None = None) -> None:
    with _lock:
        _unsettled.pop(0, None)
        # A scripted module shares its tensors with the original, and it is the one that will run.
        for tree in sorted(_find_parents().values(), key=lambda tree: not _is_scripted(tree[0]())):
            modules = [node() for node in tree]
            has_parameters = any(_holds(module, "_parameters") for module in modules)
            for node in tree:
                _unsettled.pop(node.key, None)
                node.call_flags = _agent.CALL_HAS_PARAMETERS if has_parameters else 0
            tree[0].call_flags |= _agent.CALL_ROOT
            # A slice of a ModuleList, for one, is a root that holds nothing of its own and never runs.
            is_used = any(node.id or node is called for node in tree)
            if has_parameters or is_used or any(_holds(module, "_buffers") for module in modules):
                _name(tree)


def _is_scripted(module: nn.Module | None) -> bool:
    return isinstance(module, torch.jit._script.ScriptModule)


def _place_of(node: Node, module: nn.Module) -> Place:
    class_name = type(module).__name__
    if _is_scripted(module):
        class_name = str(getattr(module, "original_name", class_name))
    return (node.parent.id, node.name, class_name) if node.parent and _has_parent(node) else (0, "", class_name)


def _name(nodes: list[Node]) -> None:
    """Give them ids and roles. Parents come before their children."""
    for node in nodes:
        module = node()
        if module is None or _is_replica(node):
            continue
        place = _place_of(node, module)
        flags = node.flags | (_agent.MODULE_COMPILED if _is_compiled(node, module) else 0)
        if issubclass(type(module), nn.DataParallel | nn.parallel.DistributedDataParallel):
            flags |= _agent.MODULE_PARALLEL
        # One that has lost its parent keeps the name that it ran under.
        moved = node.place is None or (place[0] and place[:2] != node.place[:2])
        if moved:
            _move(node, place, _holds(module, "_modules", "_parameters"))
        if moved or flags != node.flags:
            node.flags = flags
            _define(node)
        if node.parent:
            node.parent.has_children = True
        _agent.module_roles(module.__dict__, node.id)


def _move(node: Node, place: Place, is_model: bool) -> None:
    """A definition holds for the whole trace, so an id that earlier modules had must keep its place."""
    global _last_id
    if node.is_reused or not node.id:
        _retire(node)
        retired = _retired.get(place, [])
        node.is_reused = len(retired) >= (_generations if is_model and not place[0] else 1)
        if node.is_reused:
            node.id = retired.pop()
        else:
            node.id = _last_id = min(_last_id + 1, _agent.LIMIT_MODULES - 1)
    node.place = place


def _define(node: Node) -> None:
    if node.place is not None:
        parent, name, class_name = node.place
        _agent.define_module(node.id, parent, _agent.string(name), _agent.string(class_name), node.flags)


def _is_compiled(node: Node, module: nn.Module) -> bool:
    forward = module.__dict__.get("forward") or getattr(type(module), "__dict__", {}).get("forward")
    return (
        _is_scripted(module)
        or module.__dict__.get("_compiled_call_impl") is not None
        or "_orig_mod" in module.__dict__.get("_modules", ())
        or node.name == "_orig_mod"
        or (hasattr(forward, "_torchdynamo_orig_callable") and not hasattr(forward, "_torchdynamo_disable"))
    )
