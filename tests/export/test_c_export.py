import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpuboost import GPUBoostClassifier, GPUBoostRegressor, load_model
from gpuboost.cli import run as run_command
from gpuboost.model.links import Link, apply_link
from gpuboost.tables.parsing import spellings
from gpuboost.tables.values import level
from tests.export import random_models
from tests.export.compiled import C99, CPP, SANITIZERS, Compiled, run
from tests.tables import embedded, linear, mixed, reviews

ROOT = Path(__file__).parents[2]
FORMATS = ROOT / "tests" / "model" / "formats"
CHECKED = [*C99, *SANITIZERS]
RANDOM = [  # the link, the trees' shape, whether there is text, and the compiler
    (Link.IDENTITY, 6, True, CHECKED),
    (Link.BINARY, 4, False, CHECKED),
    (Link.SOFTMAX, "nodes", True, CHECKED),
    (Link.EXP, "nodes", False, [*C99, "-O2"]),
    (Link.SORTED, 1, True, [*CPP, "-O2"]),
    (Link.GAUSSIAN, 9, False, C99),
    (Link.MULTILABEL, 3, False, C99),
    (Link.SIGMOID, 6, False, CPP),
]

pytestmark = pytest.mark.filterwarnings("ignore:.*[Cc]olumn")


def assert_close(found, expected):
    np.testing.assert_allclose(found, np.reshape(expected, found.shape), rtol=1e-9, atol=1e-9)


def check_random_model(seed, folder, n_rows):
    link, shape, with_text, compiler = RANDOM[seed % len(RANDOM)]
    rng = np.random.default_rng(seed)
    columns, has_offset = random_models.fields(rng, with_text), link in (Link.EXP, Link.SOFTMAX)
    model = random_models.model(rng, columns, link, shape, has_offset)
    table, compiled = random_models.rows(rng, columns, n_rows), Compiled(model, folder, compiler)
    names = [name for name in compiled.number_names if name.startswith("offset")]
    offset = rng.normal(size=(n_rows, len(names))) if has_offset else None
    raw, linked = compiled.predict(
        table | dict(zip(names, offset.T, strict=True)) if names else table
    )
    expected = model.predict_raw(table, offset=offset).reshape(n_rows, -1)
    assert_close(raw, expected)
    assert_close(linked, apply_link(link, expected)[:, -raw.shape[1] :])
    assert compiled.string_names == [field.name for field, pool in columns if pool]
    assert compiled.number_names[:5] == ["x", '??/ "y" */', "when", "span", "v\0\xe9 (part 0)"]
    if link in (Link.BINARY, Link.SOFTMAX):
        assert compiled.output_names == model.classes[-raw.shape[1] :].tolist()


@pytest.mark.parametrize("seed", range(len(RANDOM)))
def test_c_gives_the_predictions_of_random_models_for_odd_rows(seed, tmp_path):
    check_random_model(seed, tmp_path, 600)


def test_strings_of_any_bytes_and_any_length_are_safe_to_read(tmp_path):
    rng = np.random.default_rng(0)
    columns = random_models.fields(rng, with_text=True)
    model = random_models.model(rng, columns, Link.IDENTITY, 6)
    compiled, table = Compiled(model, tmp_path, CHECKED), random_models.rows(rng, columns, 200)
    long = ["s" + "\u0307\u0323\u05b0" * 500, "good \u1e69" * 500, "0" * 400 + "9", " " * 900 + "a"]
    for name in compiled.string_names:
        table[name][: len(long)] = long
    assert_close(compiled.predict(table)[0], model.predict_raw(table))
    as_dates, as_seconds = (table | {"day": [one] * 200} for one in ("1970-02-01", "2678400"))
    assert_close(compiled.predict(as_seconds)[0], model.predict_raw(as_dates))
    pieces = [
        b"\xc0",
        b"\x80",
        b"\xe2\x80",
        b"\xf4\x90\x80\x80",
        b"\xff",
        b"\xed\xa0\x80",
        b"9",
        b"(",
    ]
    for name in compiled.string_names:
        table[name] = [b"".join(pieces[i] for i in rng.integers(0, 8, n % 9)) for n in range(200)]
    table["when"] = rng.choice([1e300, -1e300, np.inf, 8e18, -8e18], 200)
    assert np.isfinite(compiled.predict(table)).all()


def test_c_gives_the_predictions_of_a_model_that_was_trained_and_continued(tmp_path):
    def table(seed, words=("good", "bad", "not")):
        (X, y), (texts, mood), (vectors, size) = (
            mixed(400, seed),
            reviews(400, seed, words),
            embedded(400, 8, seed),
        )
        when = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(400) * 7 % 400, "D")
        X = X.assign(review=texts["review"], vector=vectors["vector"], when=when)
        return X, y + 2 * mood + 2 * size + when.month % 2 > 0.5

    first = GPUBoostClassifier(n_estimators=40).fit(*table(0))
    model = GPUBoostClassifier(n_estimators=20, grow_policy="depthwise")
    model.fit(*table(1, ("fine", "poor", "never")), init_model=first)
    assert all(column["used"] for column in model.columns_)
    X = pd.concat([table(2)[0], table(3, ("FINE", "poor!", "never"))[0].assign(shop="new")])
    assert_close(Compiled(model.model_, tmp_path).predict(X)[1], model.predict_proba(X)[:, 1])


def as_c_takes_it(field, cell):
    """Return a cell of the kept rows, which hold dates and some numbers as a file spells them."""
    if field.kind == "vector":
        return cell or [np.nan] * len(field.scales)
    if field.kind in ("category", "text"):
        return level(cell)
    return spellings.parse(str(cell), field.kind, field.reading.form(field.kind) or ".")


@pytest.mark.parametrize("version", ["1", "2", "2-words"])
def test_c_gives_what_the_models_of_earlier_formats_gave(version, tmp_path):
    kept = json.loads((FORMATS / f"{version}.json").read_text())
    for name, expected in kept["models"].items():
        model, X = load_model(FORMATS / name), pd.DataFrame(kept["rows"])
        for field in model.ensemble.schema.fields:
            X[field.name] = [as_c_takes_it(field, cell) for cell in X[field.name]]
        assert_close(Compiled(model, tmp_path).predict(X)[0], expected["raw"])


def test_a_model_without_splits_or_strings_builds_when_optimised(tmp_path):
    X, y = linear()
    model = GPUBoostRegressor(n_estimators=1).fit(X * 0, y).model_
    compiled = Compiled(model, tmp_path, [*C99, "-O3"])
    assert_close(compiled.predict({f"x{c}": X[:, c] for c in range(3)})[0], model.predict(X))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.gpb"
    GPUBoostRegressor(n_estimators=2).fit(*mixed()).save_model(path)
    return path


def test_any_file_name_gives_names_that_c_takes_and_that_link_side_by_side(saved, tmp_path):
    prefixes = {"churn-v2": "churn_v2", "2024": "model_2024", '"*??': "model", "\u043c": "u043c"}
    for stem in prefixes:
        assert run_command(["export", str(saved), "-o", str(tmp_path / f"{stem}.c")]) == 0
    headers = "".join((tmp_path / f"{stem}.h").read_text() for stem in prefixes)
    total = " + ".join(f"{prefix}_n_strings" for prefix in prefixes.values())
    (tmp_path / "main.c").write_text(f"{headers}int main(void) {{ return {total} != 8; }}\n")
    run([*C99, *tmp_path.glob("*.c"), "-lm"], tmp_path)
    run(["./a.out"], tmp_path)


def test_an_export_replaces_its_own_header_and_no_other(saved, tmp_path):
    model = load_model(saved)
    for _ in range(2):
        model.export_c(tmp_path / "m.c")
    (tmp_path / "app.h").write_text("int mine;")
    with pytest.raises(FileExistsError, match=r"app\.h"):
        model.export_c(tmp_path / "app.c")
    with pytest.raises(ValueError, match=r"must end in \.c"):
        model.export_c(tmp_path / "m.h")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["app.h", "m.c", "m.h"]
    assert (tmp_path / "app.h").read_text() == "int mine;"


def test_fast_math_is_refused_as_it_would_lose_missing_values(saved, tmp_path):
    load_model(saved).export_c(tmp_path / "m.c")
    with pytest.raises(AssertionError, match="without -ffast-math"):
        run([*C99, "-ffast-math", "-fsyntax-only", "m.c"], tmp_path)


@pytest.mark.parametrize("name", ["m.cpp", "m.C", "m.py", "m.pmml"])
def test_a_model_is_not_saved_under_the_name_of_another_format(saved, name, tmp_path):
    with pytest.raises(ValueError, match=r"\.gpb.*export_c"):
        load_model(saved).save_model(tmp_path / name)
    assert not any(tmp_path.iterdir())


def test_the_manuals_c_program_prints_the_models_probability(tmp_path, monkeypatch):
    page, names = (ROOT / "docs" / "deployment.md").read_text(encoding="utf-8"), {}
    monkeypatch.chdir(tmp_path)
    for code in re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)[:2]:
        exec(code, names)
    Path("main.c").write_text(re.findall(r"^```c\n(.*?)^```", page, re.MULTILINE | re.DOTALL)[0])
    run([*C99, "main.c", "churn.c", "-lm"], tmp_path)
    assert run(["./a.out"], tmp_path).decode() == f"stayed: {names['expected'][0, 1]:.4f}\n"
