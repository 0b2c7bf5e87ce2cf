"""The schedule: which calls are collected, what is recorded of them, and when the hooks come off."""

from __future__ import annotations

import collections
import functools
import threading
import types
from typing import Any

import torch

from memcap import _agent
from memcap._core import current, guard, imports, profilable, state
from memcap._hooks.profiling import builtin, frameworks, module_hooks, records, saved_tensors
from memcap._hooks.profiling.activations import Activations
from memcap._hooks.profiling.guarded import GuardedHook
from memcap._hooks.profiling.module_hooks import ModuleHooks, Watch, has_parameters, largest
from memcap._hooks.profiling.settings import Hook, Settings

_MEMORY_HOOKS = ("pre_forward_hooks", "post_forward_hooks", "reset_state_hooks")


def _owner_of(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> torch.nn.Module | None:
    """The module whose method this is, or else the model among the arguments."""
    if args and isinstance(args[0], torch.nn.Module) and hasattr(type(args[0]), name):
        return args[0]
    given = (value for value in (*args, *kwargs.values()) if isinstance(value, torch.nn.Module))
    return largest(filter(has_parameters, given))


def _cuda_index(root: torch.nn.Module | None) -> int | None:
    if not torch.cuda.is_initialized():  # asking would create a context
        return None
    index: int = torch.cuda.current_device()
    used = [weight.device.index for weight in root.parameters() if weight.is_cuda] if root is not None else []
    return index if index in used or not used else used[0]


class Call:
    """One call of a listed function, from its start to its end."""

    def __init__(self, session: Session, name: str, number: int) -> None:
        self.session, self.name, self.number = session, name, number
        self._collected = self._hooked = self._pushed = False
        self._watch: Watch | None = None
        self._owner: torch.nn.Module | None = None

    def mark(self, kind: int, flags: int = 0) -> None:
        label = _agent.string(self.name), self.number
        _agent.emit(kind, flags=_agent.SPAN_FUNCTION | flags, values=label, stack=True)

    def collect(self, owner: torch.nn.Module | None, hooked: bool) -> None:
        session = self.session
        self._collected, self._hooked, self._owner = True, hooked, owner
        if hooked and session.module_hooks:
            self._watch = session.module_hooks.open(owner)
        if hooked and session.saved_tensors:
            self._pushed = session.saved_tensors.push()
        self._write_entry("start", {})

    def _module_values(self, hooks: ModuleHooks, watch: Watch, module: torch.nn.Module | None) -> dict[str, Any]:
        values = hooks.attributes(module)
        if self.session.saved_tensors:  # Lightning never calls its root, so the whole call stands for it
            values["saved_activation_bytes"] = watch.saved_bytes.get(id(module), watch.tally.bytes)
        return values

    def _write_entry(self, edge: str, about: dict[str, int | str]) -> None:
        hooks, listed = self.session.module_hooks, self.session.settings.functions
        root, values = self._owner, {}
        if hooks and self._watch:
            root = hooks.root_of(self._watch)
            values = self._module_values(hooks, self._watch, root)
        if self.name in listed["cpu"]:
            memory = builtin.process_memory()
            values.update(rss=memory.rss, vms=memory.vms)
        index = _cuda_index(root)
        if self.name in listed["cuda"] and index is not None:
            values.update(torch.cuda.memory_stats(index))
        if self._watch and self.session.saved_tensors:
            about["saved"] = self._watch.tally.bytes
        about.update(function=self.name, call=self.number, edge=edge, device=0 if index is None else index + 1)
        records.write("entry", about, values)

    def _write_modules(self, hooks: ModuleHooks, watch: Watch) -> None:
        for module in list(watch.ran.values()):
            about: dict[str, Any] = {"function": self.name, "call": self.number, "module": _agent.module_id(module)}
            records.write("module", about, self._module_values(hooks, watch, module))

    def _finish(self, failed: bool) -> None:
        hooks = self.session.module_hooks
        if self._pushed:
            saved_tensors.SavedTensors.pop()
        try:
            self._write_entry("end", {"failed": int(failed)})
            if hooks and self._watch:
                self._write_modules(hooks, self._watch)
        finally:
            if hooks and self._watch:
                hooks.close(self._watch)

    def end(self, failed: bool) -> None:
        try:
            if self._collected:
                self._finish(failed)
        except Exception as error:
            self.session.complain(self.name, error)
        finally:
            self.mark(_agent.EVENT_SPAN_END, _agent.CALL_FAILED if failed else 0)
            self.session.after(self, self._hooked)


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.module_hooks: ModuleHooks | None = None
        self.saved_tensors: saved_tensors.SavedTensors | None = None
        self._activations = Activations()
        self._listed = frozenset().union(*settings.functions.values())
        self._warmup: int = settings["schedule.warmup_iters"]
        self._last: int = settings["schedule.max_iter"]
        self._lock = threading.RLock()
        self._counts: collections.Counter[str] = collections.Counter()
        self._running: set[tuple[int, str]] = set()
        self._finished: set[str] = set()
        self._hooked_calls = 0
        self._imported = self._complained = False
        self.begin, self.end = _agent.unseen(self._begin), _agent.unseen(Call.end)

    def start(self) -> None:
        for key, value in self.settings.facts().items():
            _agent.fact(key, value)
        for wrapper in profilable.wrappers:
            self.keep_eager(wrapper)
        for callback in saved_tensors.CALLBACKS:
            guard.skip_frame(callback, recursive=True)
        if self.settings["enable_memory_hooks"]:
            module_hooks.prepare()
        current.session = self
        for module, name, steps, base_works in frameworks.FRAMEWORKS:
            imports.when_imported(module, functools.partial(self._watch_framework, name, steps, base_works))

    def stop(self) -> None:
        current.session = None
        self._switch_hooks(False)

    @staticmethod
    def keep_eager(wrapper: Hook) -> None:
        """Under torch.compile the wrapper runs as it is, so its calls count, and what it wraps is compiled."""
        guard.skip_frame(wrapper)

    def _watch_framework(self, name: str, steps: tuple[str, ...], base_works: bool, module: types.ModuleType) -> None:
        if current.session is self and hasattr(module, name):
            frameworks.watch_class(getattr(module, name), steps, base_works)

    def _import_list(self, key: str, strict: bool) -> list[Hook]:
        hooks = []
        for path in self.settings[key]:
            try:
                hooks.append(self.settings.import_hook(path))
            except ValueError as error:
                if strict:
                    raise
                records.warn(f"{error}; going on without it")
        return hooks

    def import_hooks(self, strict: bool = False) -> None:
        if self._imported:
            return
        self._imported = True
        if self.settings["enable_memory_hooks"]:
            lists = [list(map(GuardedHook, self._import_list(f"memory_hooks.{key}", strict))) for key in _MEMORY_HOOKS]
            self.module_hooks = ModuleHooks(lists, self.settings["save_hook_attrs"], self._activations)
        pair = self._import_list("saved_tensors_funcs", strict) if self.settings["enable_saved_tensors_hooks"] else []
        if len(pair) == 2 and (self.module_hooks or pair != [builtin.pack, builtin.identity]):
            self.saved_tensors = saved_tensors.SavedTensors(GuardedHook(pair[0]), pair[1], self._activations)

    def _switch_hooks(self, on: bool) -> None:
        if self.saved_tensors:
            saved_tensors.make_way_for_transforms(on)
        if self.module_hooks:
            module_hooks.activate(self.module_hooks if on else None)
            if not on:
                self.module_hooks.come_off()

    def _is_released(self) -> bool:
        retained = self.settings["retain_hooks_for_funcs"]
        return bool(retained) and self._finished.issuperset(retained)

    def complain(self, name: str, error: Exception) -> None:
        if guard.judge(error, False):
            raise error
        if not self._complained:
            self._complained = True
            records.warn(f"some statistics of {name} are missing: {records.describe(error)}")

    def _begin(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        """None where the call does not count: one of super()'s, say, inside the call that does."""
        key = threading.get_ident(), name
        if name not in self._listed or key in self._running or not state.wake():
            return None
        newer: Session | None = current.session
        if newer is not None and newer is not self:  # a forked child has just begun its own
            return newer._begin(name, args, kwargs)
        with self._lock:
            self.import_hooks()
            self._running.add(key)
            self._counts[name] += 1
            call = Call(self, name, self._counts[name])
            call.mark(_agent.EVENT_SPAN_BEGIN)
            try:
                if call.number <= self._warmup:
                    records.write("warmup", {"function": name, "call": call.number}, {})
                elif call.number <= self._last or not self._last:
                    self._collect(call, _owner_of(name, args, kwargs))
            except Exception as error:
                self.complain(name, error)
        return call

    def _collect(self, call: Call, owner: torch.nn.Module | None) -> None:
        # Unless the user said when they come off, the hooks return for a function that is collected later.
        hooked = not (self._is_released() and self.settings.was_given("retain_hooks_for_funcs"))
        if hooked:
            self._hooked_calls += 1
            self._switch_hooks(True)
        call.collect(owner, hooked)

    def after(self, call: Call, hooked: bool) -> None:
        with self._lock:
            self._running.discard((threading.get_ident(), call.name))
            if call.number == self._last:
                self._finished.add(call.name)
            self._hooked_calls -= hooked
            if self._hooked_calls or not (hooked or call.number == self._last) or current.session is not self:
                return
            builtin.npp_bytes = 0
            self._activations.forget()
            if self._is_released() or self._finished >= self._listed:
                self._switch_hooks(False)
