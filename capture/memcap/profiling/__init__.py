"""Statistics of chosen functions, on a schedule: see docs/configuration.md. Importing this imports no PyTorch."""

from __future__ import annotations

import os

from memcap.profiling import current
from memcap.profiling.functions import memprofilable

__all__ = ["install", "memprofilable", "options_for", "uninstall"]


def options_for(config: object) -> list[str]:
    """memcap's options for a configuration: a path, a mapping or a dataclass. Callables stay in this process."""
    from memcap.profiling import settings

    return ["-c", settings.as_option(config)]


def install(text: str | None = None, *, strict: bool = False) -> None:
    """Start profiling, under the configuration that memcap made. PyTorch must be imported, and the agent attached.

    With `strict`, a hook that cannot be imported raises ValueError at once. Otherwise nothing is raised, and hooks are
    imported at the first call of a listed function, by when the script has defined them.
    """
    text = text or os.environ.get("MEMCAP_CONFIG")
    if not text:
        return
    from memcap.profiling import records, session, settings

    try:
        uninstall()
        fresh = session.Session(settings.Settings(text))
        if strict:
            fresh.import_hooks(strict=True)
        fresh.start()
    except Exception as error:
        uninstall()
        if strict:
            raise
        records.warn(f"no functions are profiled: {records.describe(error)}")


def uninstall() -> None:
    """Take every hook off."""
    if current.session is not None:
        current.session.stop()
