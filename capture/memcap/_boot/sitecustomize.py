"""memcap puts this folder on PYTHONPATH, so every Python that COMMAND starts runs this file first.

It may be any Python, however old, so nothing here may need a new one. Whatever fails, the program must still run.
"""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))


def _load_package():  # type: ignore[no-untyped-def]
    """The package that lies beside this file, whether or not this Python has it installed."""
    import importlib.machinery
    import importlib.util

    folder = os.path.dirname(_here)
    built = [name for name in os.listdir(folder) if name.startswith("_agent.") and name.endswith(".so")]
    if not any("_agent" + suffix in built for suffix in importlib.machinery.EXTENSION_SUFFIXES):
        return None
    spec = importlib.util.spec_from_file_location("memcap", os.path.join(folder, "__init__.py"))
    assert spec and spec.loader
    package = sys.modules["memcap"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    return package


class _Mismatch:
    """Speaks up only if this Python imports torch: helper scripts that run under another Python are no concern."""

    def __init__(self, reason):  # type: ignore[no-untyped-def]
        self.reason = reason

    def find_spec(self, name, *_):  # type: ignore[no-untyped-def]
        if name == "torch" and self.reason:
            sys.stderr.write("memcap: not recording " + sys.executable + ": " + self.reason + "\n")
            self.reason = ""


def _attach(address):  # type: ignore[no-untyped-def]
    def start(_):  # type: ignore[no-untyped-def]
        from memcap import attach

        attach.try_to_start(address)

    try:
        if _load_package():  # type: ignore[no-untyped-call]
            from memcap._core.imports import when_imported

            when_imported("torch", start)  # a program that never imports it is left alone
            return
        version = ".".join(str(part) for part in sys.version_info[:2])
        reason = "this memcap was not built for Python " + version + "; install memcap there, and run that one"
    except Exception as error:
        reason = repr(error)
    sys.meta_path.insert(0, _Mismatch(reason))  # type: ignore[no-untyped-call]


def _hand_over():  # type: ignore[no-untyped-def]
    """Leave sys.path as the program would have had it, and import the sitecustomize that this one hides."""
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _here]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


if __name__ == "sitecustomize":
    if os.environ.get("MEMCAP_SESSION") and "memcap" not in sys.modules and sys.version_info >= (3,):
        _attach(os.environ["MEMCAP_SESSION"])  # type: ignore[no-untyped-call]
    _hand_over()  # type: ignore[no-untyped-call]
