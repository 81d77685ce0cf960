"""Files with traps in them."""

import gzip
import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpuboost import GPUBoostRegressor, limits, load_model
from gpuboost.cli import run
from tests.cli.customers import FIT, QUICK, customers


def written(name, header, rows):
    Path(name).write_text("".join(f"{line}\n" for line in [*header.splitlines(), *rows]))
    return name


def predictions(gpuboost, line):
    return gpuboost(f"predict {line}").table().prediction.tolist()


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["05", *range(399)], "number"),
        ([1_700_000_000_000_000 + 977 * n for n in range(400)], "number"),
        (pd.period_range("1749-01", periods=400, freq="M"), "datetime"),
    ],
)
def test_a_column_keeps_its_order(gpuboost, cells, kind):
    written("t.csv", "x,y", [f"{cell},{n // 200 * 8.5}" for n, cell in enumerate(cells)])
    assert f"Read as {kind}: x" in gpuboost(f"fit t.csv --target y {QUICK}").out
    assert predictions(gpuboost, "model.gpb t.csv")[-1] == pytest.approx(8.5, abs=0.2)


def test_the_summary_and_one_warning_name_a_column_that_is_left_out(gpuboost):
    result = gpuboost(FIT.replace("--ignore id", "").replace("--no-score", ""))
    assert "as ids do: id\n" in result.out
    assert result.err.count("warning") == result.err.count("Column 'id' is left out") == 1


def test_the_model_remembers_every_choice_of_reading(gpuboost):
    rows = ["8.500;01/02/2021;1.000", "9;02/01/2021;2.000", "-999;02/01/2021;4.000"]
    written("t.csv", "x;day;y", rows * 30)
    choices = "--decimal , --date-format %d/%m/%Y --missing -999"
    out = gpuboost(f"fit t.csv --target y --task regression {choices} {QUICK} --eval-set t.csv").out
    expected = pytest.approx([1_000, 2_000, 4_000], rel=0.01)
    assert predictions(gpuboost, "model.gpb t.csv")[:3] == expected
    days = pd.to_datetime(["2021-02-01", "2021-01-02", "2021-01-02"])
    assert load_model("model.gpb").predict({"x": [8_500, 9, None], "day": days}) == expected
    rmse = json.loads(gpuboost("evaluate model.gpb t.csv --json").out)["rmse"]
    assert rmse < 20 and float(re.search(r"rmse (\S+)", out)[1]) == pytest.approx(rmse, rel=1e-4)


@pytest.mark.parametrize("batch_bytes", [1, 1 << 20])
@pytest.mark.parametrize(("header", "row", "empty"), [("x,z", "1,1", ","), ("x", "1", "")])
def test_empty_rows_between_others_get_a_prediction(
    gpuboost, monkeypatch, header, row, empty, batch_bytes
):
    written("t.csv", f"{header},y", [f"{row},0.5", f"{empty},9"] * 50)
    gpuboost(f"fit t.csv --target y {QUICK}")
    monkeypatch.setattr("gpuboost.cli.text_files.BATCH_BYTES", batch_bytes)
    monkeypatch.setattr("gpuboost.cli.text_stream._BLOCK", 1)
    monkeypatch.setattr("gpuboost.cli.header.LINES", 2)
    written("new.csv", header, [row, empty, empty, empty, row, empty])
    assert predictions(gpuboost, "model.gpb new.csv") == pytest.approx([0.5, 9, 9, 9, 0.5], abs=0.1)


BODY = [f"{n % 7},{n + 0.5}" for n in range(40)]  # whose targets add up to 800
REFUSED = {
    "a repeated header": (["1,a", "2,b", "\ufeffx,Y", "1,a"], "data row 3 repeats the header"),
    "a total first": ([",800", *BODY], "data row 1 of t.csv is the total"),
    "a total before a mean": ([*BODY, ",800", ",20"], "data row 41 of t.csv is the total"),
    "units": ([f"{n % 7},{n % 30}kg" for n in range(99)], "'0kg'"),
    "no target": ([*BODY, "1,"], "data row 41 of t.csv. Fill or drop such rows, or add --drop"),
    "a stray target": ([*BODY, "1,ask"], "'ask' in data row 41"),
    "a quote that another row closes": (['1,"a', "2,b", '3,say "c"'], "quote in data row 1 is"),
    "an open quote": (["1,a", '2,"b', "3,c"], "quote in data row 2 is never closed"),
    "an early open quote": (["1,a", '"2,b', "3,c"], "never closed"),
}


@pytest.mark.parametrize(("rows", "words"), REFUSED.values(), ids=REFUSED)
def test_a_table_that_would_train_wrongly_is_refused(gpuboost, rows, words):
    assert words in gpuboost(f"fit {written('t.csv', 'x,y', rows)} --target y", fails=True).err


@pytest.mark.parametrize("later", ['she said "no" twice', 'a nail of 5"', '"quoted"'])
@pytest.mark.parametrize("line", ["{0}\t{1}\t{2}", "{1}\t{0}\t{2}", "{0}\t{2}\t{1}"])
def test_a_quote_that_stays_open_between_tabs_is_named(gpuboost, line, later):
    texts = ["plain"] * 40
    texts[4], texts[9] = '"never closed', later
    rows = [line.format(n, text, n % 2) for n, text in enumerate(texts)]
    name = written("t.tsv", line.format("x", "text", "y"), rows)
    message = gpuboost(f"fit {name} --target y", fails=True).err
    assert "data row 5" in message and "never closed" in message


@pytest.mark.parametrize("delimiter", ["\t", ","])
def test_quoted_cells_of_several_lines_are_read(gpuboost, delimiter):
    texts = ["two\nlines", 'a "quote"\nand\ta tab', "a, b\nc, d", 'ends in\n"', "plain"]
    table = pd.DataFrame({"x": range(50), "text": texts * 10, "y": [0.5, 1, 2, 3, 4] * 10})
    table.to_csv("t.txt", sep=delimiter, index=False)
    assert "50 rows" in gpuboost(f"fit t.txt --target y {QUICK}").out


def test_a_class_called_na_gets_advice_that_keeps_it(gpuboost):
    written("t.csv", "x,region", [f"{n % 3},{['EU', 'NA', 'AS'][n % 3]}" for n in range(60)])
    line = f"fit t.csv --target region {QUICK}"
    assert "'NA' in data row 2" in (message := gpuboost(line, fails=True).err)
    assert "add --missing ''" in message
    assert "'NA' in data row 2" in gpuboost(line, "--drop-missing-target").err
    gpuboost(line, "--missing", "")
    assert load_model("model.gpb").classes.tolist() == ["AS", "EU", "NA"]
    assert json.loads(gpuboost("evaluate model.gpb t.csv --json").out)["rows"] == 60


@pytest.mark.parametrize("targets", [["yes", "no"], ["$2.39", "$7.50"]])
def test_the_model_remembers_the_words_that_its_target_lacks_a_value_by(gpuboost, targets):
    written("t.csv", "x,y", [f"{n % 3},{[*targets, 'Unknown'][n % 3]}" for n in range(60)])
    line = f"fit t.csv --target y {QUICK} --drop-missing-target"
    gpuboost(line, "--missing", "Unknown")
    gpuboost(line, "--init-model", "model.gpb", "-o", "more.gpb")
    for name in ("model", "more"):
        found = gpuboost(f"evaluate {name}.gpb t.csv --json --drop-missing-target").out
        assert json.loads(found)["rows"] == 40


def test_a_model_from_python_is_evaluated_on_the_target_that_it_remembers(gpuboost):
    table = pd.DataFrame({"x": range(60), "price": [f"${n}.39" for n in range(60)]})
    table.to_csv("t.csv", index=False)
    model = GPUBoostRegressor(n_estimators=5).fit(table[["x"]], table.price)
    model.save_model("m.gpb")
    found = json.loads(gpuboost("evaluate m.gpb t.csv --json").out)
    assert found["r2"] == pytest.approx(model.score(table[["x"]], table.price))


def test_an_escape_character_reaches_neither_the_terminal_nor_a_picture(gpuboost):
    written("t.csv", "\x1b[2Jx,y", [f"{n},{n}.5" for n in range(40)])
    for line in (f"fit t.csv --target y {QUICK}", "explain model.gpb t.csv --plot why.svg"):
        out = gpuboost(line).out
        assert "\x1b" not in out and r"\x1b[2Jx" in out
    assert ElementTree.parse("why.svg").getroot().tag.endswith("svg")


@pytest.mark.parametrize(
    "dtype", [pa.binary(), pa.binary(4), pa.dictionary(pa.int8(), pa.string())]
)
def test_an_id_of_any_type_is_no_formula(gpuboost, dtype):
    table = pa.table({"id": pa.array(["=1+1"] * 40).cast(dtype), "x": range(40), "y": range(40)})
    pq.write_table(table, "t.parquet")
    gpuboost(f"fit t.parquet --target y --ignore id {QUICK}")
    assert gpuboost("predict model.gpb t.parquet --id id").table().id[0] == "'=1+1"


def test_a_libsvm_file_is_named(gpuboost):
    written("t.txt", "", ["+1 1:0.5 7:2", "-1 3:1"] * 9)
    assert "libsvm" in gpuboost("fit t.txt --target 0 --no-header", fails=True).err


def test_a_file_without_a_header_is_read_by_position(gpuboost):
    gpuboost(FIT)
    expected = gpuboost("predict model.gpb clean.csv").out
    customers().to_csv("bare.csv", index=False, header=False)
    for target in ("churned", "yes"):
        assert "--no-header" in gpuboost(f"fit bare.csv --target {target}", fails=True).err
    gpuboost(f"fit bare.csv --no-header --target -1 --ignore 0 {QUICK} -o bare.gpb")
    assert "rows              200" in gpuboost("evaluate bare.gpb bare.csv --no-header").out
    for model, columns in (("bare", slice(None)), ("bare", slice(-1)), ("model", slice(1, -1))):
        customers().iloc[:, columns].to_csv("new.csv", index=False, header=False)
        assert gpuboost(f"predict {model}.gpb new.csv --no-header").out == expected


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("target", ["churned", "paperless", "joined days"])
def test_rows_without_a_target_can_be_left_out(gpuboost, ending, target):
    frame = customers().assign(**{"joined days": np.arange(200) / 4})
    frame[target] = frame[target].astype(object).mask(frame.index % 9 == 0, None)
    found = []
    for rows, options in ((frame, "--drop-missing-target"), (frame.dropna(subset=target), "")):
        getattr(rows, f"to_{ending}")(f"t.{ending}", index=False)
        gpuboost(f"fit t.{ending} --ignore id {QUICK} {options} --target", target)
        found.append(gpuboost(f"evaluate model.gpb t.{ending} {options}").out)
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["None", "Mild"], ["Mild", "None"]),
        (["TRUE", "FALSE"], [False, True]),
        (["01", "02"], ["01", "02"]),
    ],
)
def test_labels_stay_what_they_are(gpuboost, labels, classes):
    written("t.csv", "x,y", [f"{n % 2},{labels[n % 2]}" for n in range(40)])
    gpuboost(f"fit t.csv --target y --eval-set t.csv {QUICK}")
    assert repr(load_model("model.gpb").classes.tolist()) == repr(classes)
    assert json.loads(gpuboost("evaluate model.gpb t.csv --json").out)["accuracy"] == 1


def test_a_line_past_the_limit_is_refused_unread(gpuboost):
    with pa.output_stream("t.csv.zst") as packed:
        for _ in range(64):
            packed.write(b"a" * (1 << 20))
    assert "line past the limit" in gpuboost("fit t.csv.zst --target y", fails=True).err


def test_a_row_just_below_the_limit_is_read(gpuboost):
    note = "a line\n" * (limits.ROW_BYTES // 7 - 9)
    written("t.csv", "x,note,y", [*["1,a,2.5", "2,a,3"] * 99, *[f'2,"{note}",3'] * 3])
    assert "201 rows" in gpuboost(f"fit t.csv --target y --ignore note {QUICK}").out


def test_a_file_that_unpacks_past_the_limit_is_refused(gpuboost, monkeypatch):
    monkeypatch.setattr(limits, "TEXT_GRACE_BYTES", 1 << 20)
    with pa.output_stream("t.csv.zst") as packed:
        packed.write(b"x,y\n" + b"1,2\n" * 2_000_000)
    assert "unpacks to over 1,000 times" in gpuboost("fit t.csv.zst --target y", fails=True).err


def started(line):
    return subprocess.Popen(
        [sys.executable, "-m", "gpuboost", *line.split()], stderr=subprocess.PIPE
    )


def test_sigterm_and_an_early_fault_end_a_long_prediction_and_leave_nothing(gpuboost):
    gpuboost(FIT)
    header, _, body = Path("clean.csv").read_bytes().partition(b"\n")
    for name, start in (("long", b""), ("faulty", b"1,2\n")):
        rows = gzip.compress(body * 100)
        Path(f"{name}.csv.gz").write_bytes(gzip.compress(header + b"\n" + start) + rows * 300)
    before = set(Path().iterdir())
    with started("predict model.gpb faulty.csv.gz -o out.csv") as process:
        assert process.wait(60) == 1
    with started("predict model.gpb long.csv.gz -o out.csv") as process:
        while process.poll() is None and not any(
            one.stat().st_size for one in Path().glob(".*.csv")
        ):
            time.sleep(0.02)
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    assert set(Path().iterdir()) == before


def test_a_damaged_file_ends_in_a_result_or_in_one_line(gpuboost, capfd):
    gpuboost(FIT)
    rng, statuses = np.random.default_rng(0), []
    whole = b"".join(Path("clean.csv").read_bytes().splitlines(True)[:30])
    odd = [*(bytes([byte]) for byte in b',;"\n\r\t\0 .-e\xff'), b"", b"\n\n", b"churned"]
    for number in range(300):
        damaged = whole
        for _ in range(rng.integers(1, 4)):
            at = rng.integers(rng.choice([80, len(damaged)]))
            damaged = (
                damaged[:at]
                + odd[rng.integers(len(odd))]
                + damaged[at + rng.choice([0, 1, 9, 999]) :]
            )
        Path("t.csv").write_bytes(damaged)
        line = FIT.replace("clean", "t") + " -o t.gpb" if number % 2 else "predict model.gpb t.csv"
        statuses.append(run(line.split()))
        errors = [one for one in capfd.readouterr().err.splitlines() if "warning" not in one]
        assert len(errors) == statuses[-1] and all(
            "t.csv" in one or "class" in one for one in errors
        )
    assert 30 < sum(statuses) < 290
