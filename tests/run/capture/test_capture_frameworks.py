"""The Hugging Face Trainer and Lightning are recorded with no change to the script."""

import pytest


@pytest.fixture(scope="module")
def cases(record):
    played = record.play("capture/frameworks.py")
    assert "memcap:" not in played.stderr
    return played


def test_the_trainers_accumulated_steps_are_iterations(cases):
    case = cases["trainer"]
    assert (case.iterations, case.modules["LlamaForCausalLM"]["calls"]) == (3, 6)
    assert case.highest("parameter") == case.highest("gradient") == case.truth["parameters"]
    assert case.modules["LlamaForCausalLM"]["optimizer"] >= 2 * case.truth["parameters"]


def test_lightnings_module_is_the_root_though_it_is_never_called(cases):
    case = cases["fit"]
    assert case.iterations == 4
    assert (case.modules["Autoencoder"]["calls"], case.modules["Autoencoder.encoder.0"]["calls"]) == (0, 4)
    assert case.modules["Autoencoder"]["parameter"] == case.highest("gradient") == case.truth["parameters"]
    assert case.highest("activation") > 0
