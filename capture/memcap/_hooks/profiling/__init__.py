"""Statistics of chosen functions, on a schedule: see docs/configuration.md."""

import os

from memcap._core import current


def install() -> None:
    """With no configuration, nothing is hooked or even imported."""


def begin() -> None:
    if text := os.environ.get("MEMCAP_CONFIG"):
        start(text, strict=False)


def end() -> None:
    """Take every hook off."""
    if current.session is not None:
        current.session.stop()


def start(text: str, *, strict: bool) -> None:
    """Start profiling, under the configuration that memcap made. PyTorch must be imported, and the agent attached.

    With `strict`, a hook that cannot be imported raises ValueError at once. Otherwise hooks are imported at the first
    call of a listed function, by when the script has defined them.
    """
    from memcap._hooks.profiling import session, settings

    end()
    fresh = session.Session(settings.Settings(text))
    if strict:
        fresh.import_hooks(strict=True)
    fresh.start()
