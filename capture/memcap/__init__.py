"""Record a PyTorch job's memory, and find out where it went.

`memcap -- python train.py` needs none of this. A script imports it to record a part of itself (`record`), to say
where its iterations end (`step`), or to name a stretch of its work (`span`, `memprofilable`).
"""

from memcap.marks import span, step

TYPE_CHECKING = False  # every Python that a recorded job starts imports this file, and typing is slow to import
if TYPE_CHECKING:
    from memcap.profiling import memprofilable
    from memcap.recording import record
else:

    def __getattr__(name: str) -> object:
        home = {"memprofilable": "memcap.profiling", "record": "memcap.recording"}.get(name)
        if home is None:
            raise AttributeError(f"module 'memcap' has no attribute {name!r}")
        globals()[name] = value = getattr(__import__(home, fromlist=[name]), name)
        return value


__all__ = ["memprofilable", "record", "span", "step"]
