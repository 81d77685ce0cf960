import ast
import json
import re
from pathlib import Path

import pytest
import sklearn

import gpuboost
from examples import cross_validation, demo, forecast, serving
from examples.flights import late_arrivals
from tests.cards import has_card
from tests.tables import content


def test_the_demo_learns_something(capsys):
    demo.main(n_train=8_000, n_test=4_000, n_trees=30)
    assert float(re.search(r"AUC (\S+)", capsys.readouterr().out)[1]) > 0.62


def numbers_of(program, capsys):
    """The last number of each line that has one."""
    with sklearn.config_context():
        program.main()
    return [float(one) for one in re.findall(r"([\d.]+)[^\d\n]*$", capsys.readouterr().out, re.M)]


def test_grouped_cross_validation_foretells_the_score_on_new_people(capsys):
    *_, expected, found = numbers_of(cross_validation, capsys)
    assert found > 0.68 and expected == pytest.approx(found, abs=0.03)


def test_the_forecast_beats_repeating_the_past_and_its_interval_holds(capsys):
    error, naive_error, covered = numbers_of(forecast, capsys)
    assert error < 0.9 * naive_error and 65 < covered < 95


def test_the_served_model_answers(capsys):
    serving.main()
    score, answer = capsys.readouterr().out.splitlines()
    answer = json.loads(answer.removeprefix("Answer"))
    assert float(score.split()[-1]) > 0.8
    assert answer["good"] + answer["bad"] == pytest.approx(1) and answer["good"] > 0.5


def test_the_examples_use_public_names_alone():
    for path in Path(demo.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("gpuboost"):
                assert {alias.name for alias in node.names} <= set(gpuboost.__all__)
            assert not getattr(node, "attr", "").startswith("_")


@pytest.mark.skipif(not has_card(), reason="tests/mock_card trains on a slice instead")
def test_by_default_the_demos_flights_train_on_a_card_to_the_model_of_the_cpu():
    X, y = (rows[: demo.N_TRAIN] for rows in late_arrivals())
    on_card = gpuboost.GPUBoostClassifier().fit(X, y)
    assert on_card.device_ == "cuda:0"
    assert content(on_card) == content(gpuboost.GPUBoostClassifier(device="cpu").fit(X, y))


@pytest.mark.parametrize("boosting_type", ["plain", "ordered"])
def test_on_the_demos_flights_the_gpu_gives_the_model_of_the_cpu(gpu, boosting_type):
    """All of the demo's fit on a card, and a slice of it on the emulator."""
    n_rows, n_trees = (demo.N_TRAIN, demo.N_TREES) if has_card() else (2_000, 3)
    X, y = (rows[:n_rows] for rows in late_arrivals())
    model = demo.untrained(n_trees).set_params(boosting_type=boosting_type)
    on_gpu, on_cpu = (content(model.set_params(device=d).fit(X, y)) for d in ("cuda", "cpu"))
    assert on_gpu == on_cpu
