"""The traces of a script that uses fixtures/scripts/capture/cases.py."""

import functools
import json

import trace_reader
from support import PYTHON, SCRIPTS, only, report, run


class Case:
    def __init__(self, trace, truth):
        self.trace, self.truth = trace, truth

    def table(self, name, table, *options):
        return report(name, self.trace, *options)[table]

    @functools.cached_property
    def summary(self):
        return report("summary", self.trace)

    @property
    def device(self):
        return only(self.summary["devices"], device=(self.truth or {}).get("device", "cpu"))

    @property
    def iterations(self):
        return only(self.summary["processes"])["iterations"]

    @functools.cached_property
    def modules(self):
        rows = self.table("modules", "modules", "--depth", "all", "--device", self.device["device"])
        return {row["module"]: row for row in rows}

    def highest(self, category):
        return only(self.summary["categories"], device=self.device["device"], category=category)["peak"]

    def events(self, kind):
        return [event for event in trace_reader.events(self.trace) if event.kind == kind]


def run_cases(script, folder, **options):
    done = run(PYTHON, SCRIPTS / "capture" / script, cwd=folder, **options)
    assert "memcap:" not in done.stderr
    truths = json.loads(done.stdout.splitlines()[-1])
    return {name: Case(folder / f"{name}.zst", truth) for name, truth in truths.items()}
