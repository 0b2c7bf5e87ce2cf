"""Plays the scripts of fixtures/scripts/explain, which record each of their scenes with memcap.record()."""

import dataclasses
from pathlib import Path

from support import Recorder, report, run


@dataclasses.dataclass
class Scenes:
    folder: Path
    truths: dict

    def trace(self, name):
        return self.folder / f"{name}.zst"

    def report(self, kind, name, *arguments):
        return report(kind, self.trace(name), *arguments)

    def text(self, kind, name, *arguments):
        return run("memreport", kind, self.trace(name), *arguments).stdout


def play(tmp_path_factory, script, device, *names):
    played = Recorder(tmp_path_factory).play(f"explain/{script}", device, *names, no_gpu=device == "cuda")
    return Scenes(played.trace.parent, played.truth)
