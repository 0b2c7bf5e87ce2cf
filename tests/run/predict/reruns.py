"""The recordings of whatif/runs.py, which the tests of predictions share."""

import cases


def folder_with(record, runs):
    folder = record.folder_for("whatif/runs.py")
    cases.record(folder, runs)
    return folder


def trace(folder, recorded):
    return cases.files(folder, recorded, "zst")[0]
