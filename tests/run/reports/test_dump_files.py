"""Whose a dump's frame is follows from where its package lies, for the importers as for the reports."""

import json

import pytest

from dump_support import categories, saved
from handmade_dumps import TORCH, training_snapshot
from support import report


def moved(old, new):
    text = json.dumps(training_snapshot()["device_traces"])
    assert old in text
    return training_snapshot() | {"device_traces": json.loads(text.replace(old, new))}


@pytest.mark.parametrize("folder", ["/src/pytorch/torch/", "/env/site-packages/torch-1.13.0-py3.8.egg/torch/"])
def test_pytorch_is_known_wherever_it_is_installed(tmp_path, folder):
    usual, other = saved(tmp_path, training_snapshot(), "usual"), saved(tmp_path, moved(TORCH, folder))
    assert categories(other) == categories(usual)
    assert report("live", other, "--by", "code")["live"] == report("live", usual, "--by", "code")["live"]


def test_a_folder_of_the_users_that_is_named_like_pytorchs_is_not_pytorchs(tmp_path):
    usual, other = saved(tmp_path, training_snapshot(), "usual"), saved(tmp_path, moved("/project/", "/torch/nn/"))
    assert report("modules", other)["modules"] == report("modules", usual)["modules"]
