"""A file as people save it gives the clean file's result, or a message that names the cause."""

import re
import unicodedata
from pathlib import Path

import pandas as pd
import pytest

from tests.cli.customers import FIT, QUICK, customers


def saved(name="other.csv", change=lambda frame: frame, **options):
    def write():
        change(customers()).to_csv(name, index=False, **options)
        return name

    return write


def edited(change):
    def write():
        text = change(Path("clean.csv").read_text(encoding="utf-8"))
        Path("other.csv").write_text(text, encoding="utf-8", newline="")
        return "other.csv"

    return write


def spend_as(spell):
    def change(frame):
        return frame.assign(**{"monthly spend": frame["monthly spend"].map(spell, "ignore")})

    return change


def cell(column, text):
    def change(frame):
        frame = frame.astype({column: object})
        frame.loc[41, column] = text
        return frame

    return saved(change=change)


def quoted_and_padded():
    path = Path(saved(quoting=1)())
    path.write_bytes(path.read_bytes().replace(b'","', b'", "'))
    return path.name


SAME = {
    "semicolons and decimal commas": saved(sep=";", decimal=","),
    "tabs": saved("other.tsv", sep="\t"),
    "byte-order mark": saved(encoding="utf-8-sig"),
    "Windows line ends": saved(lineterminator="\r\n"),
    "everything quoted": saved(quoting=1),
    "gzip": saved("other.csv.gz"),
    "bzip2": saved("other.csv.bz2"),
    "xz": saved("other.csv.xz"),
    "zip": saved("other.zip"),
    "NA": saved(na_rep="NA"),
    "#N/A": saved(na_rep="#N/A"),
    "day first": saved(date_format="%d.%m.%Y"),
    "month first": saved(date_format="%m/%d/%Y"),
    "month names": saved(date_format="%d %b %Y"),
    "thousands and currency": saved(change=spend_as("${:,.2f}".format)),
    "TRUE and FALSE": edited(lambda text: text.replace("True", "TRUE").replace("False", "FALSE")),
    "empty rows": edited(lambda text: text.replace("\n", "\n\n \n", 3) + ",,,,,,\n\n"),
    "decomposed accents": edited(lambda text: unicodedata.normalize("NFD", text)),
    "no-break spaces": edited(lambda text: text.replace(" ", "\xa0")),
    "a title": edited(lambda text: "Customers, by branch\nExported 2024\n\n" + text),
    "a delimiter after each row": edited(
        lambda text: text.replace("\n", ",\n").replace(",\n", "\n", 1)
    ),
    "spaces after commas": edited(lambda text: re.sub(",(?! )", ", ", text)),
    "spaces before quotes": quoted_and_padded,
    "no last line end": edited(str.rstrip),
    "an unnamed column": edited(lambda text: text.replace("\n", ",\n")),
}


@pytest.mark.parametrize("write", SAME.values(), ids=SAME)
def test_a_file_saved_another_way_trains_and_predicts_as_the_clean_one(gpuboost, write):
    gpuboost(FIT)
    name = write()
    gpuboost(FIT.replace("clean.csv", name), "-o", "other.gpb")
    expected = gpuboost("predict model.gpb clean.csv").out
    for model, data in (("model.gpb", name), ("other.gpb", name), ("other.gpb", "clean.csv")):
        assert gpuboost(f"predict {model} {data}").out == expected


def test_names_match_whatever_their_case_spaces_and_order(gpuboost):
    gpuboost(FIT)
    frame = customers().iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()} ")
    frame.to_csv("other.csv", index=False)
    assert (
        gpuboost("predict model.gpb other.csv").out == gpuboost("predict model.gpb clean.csv").out
    )


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for_and_then_read(gpuboost, encoding):
    gpuboost(FIT)
    name = saved(encoding=encoding)()
    assert "--encoding" in gpuboost(f"predict model.gpb {name}", fails=True).err
    found = gpuboost(f"predict model.gpb {name} --encoding {encoding}").out
    assert found == gpuboost("predict model.gpb clean.csv").out


def test_a_date_that_reads_two_ways_needs_its_format(gpuboost):
    gpuboost(FIT)
    row = customers()[:1].assign(joined=pd.Timestamp("2021-02-01"))
    row.to_csv("iso.csv", index=False)
    row.to_csv("short.csv", index=False, date_format="%d/%m/%Y")
    message = gpuboost("predict model.gpb short.csv", fails=True).err
    assert "01/02/2021" in message and "--date-format" in message
    found = gpuboost("predict model.gpb short.csv --date-format %d/%m/%Y").out
    assert found == gpuboost("predict model.gpb iso.csv").out


def test_a_number_that_reads_two_ways_needs_its_decimal_mark(gpuboost):
    Path("two.csv").write_text("x;y\n" + "".join(f"{n},{n}25;{n}\n" for n in range(1, 10)))
    assert "--decimal" in gpuboost(f"fit two.csv --target y {QUICK}", fails=True).err
    gpuboost(f"fit two.csv --target y --decimal , {QUICK}")


@pytest.mark.parametrize(
    ("column", "text"), [("monthly spend", "pending"), ("joined", "2021-02-30")]
)
def test_a_stray_cell_is_named_and_counts_as_missing(gpuboost, column, text):
    gpuboost(FIT)
    expected = gpuboost(f"predict model.gpb {cell(column, None)()}").out
    name = cell(column, text)()
    predicted, trained = (
        gpuboost(f"predict model.gpb {name}"),
        gpuboost(FIT.replace("clean.csv", name)),
    )
    assert predicted.out == expected and f"and as category: {column}" in trained.out
    for result in (predicted, trained):
        assert result.err.count(f"{text!r} in data row 42") == 1


def test_the_advice_on_an_encoding_leaves_out_the_one_that_failed(gpuboost):
    Path("t.csv").write_text("x,y\n" + "Łódź,1\nb,2\n" * 20, encoding="utf-8")
    message = gpuboost(f"fit t.csv --target y {QUICK} --encoding cp1252", fails=True).err
    assert "--encoding cp1252" not in message
    gpuboost(f"fit t.csv --target y {QUICK} " + re.search(r"--encoding [\w-]+", message)[0])


REFUSED = {
    "a short row": (edited(lambda text: text + "1,2\n"), ["row 201", "fewer cells"]),
    "a long row": (edited(lambda text: text + "1,2,3,4,5,6,7,8\n"), ["row 201", "more cells"]),
    "a repeated name": (edited(lambda text: text.replace("town", "branch", 1)), ["'branch'"]),
    "no rows": (edited(lambda text: text.splitlines()[0]), ["no rows"]),
    "nothing": (edited(lambda text: ""), ["empty"]),
}


@pytest.mark.parametrize(("write", "words"), REFUSED.values(), ids=REFUSED)
def test_a_faulty_file_gets_one_line_that_names_the_fault_and_leaves_no_output(
    gpuboost, write, words
):
    gpuboost(FIT)
    name = write()
    for command in (FIT.replace("clean.csv", name), f"predict model.gpb {name}"):
        message = gpuboost(command, "-o", "out.csv", fails=True).err
        assert [word for word in words if word not in message] == [], message
    assert {path.name for path in Path().iterdir()} == {"clean.csv", "other.csv", "model.gpb"}


def test_a_row_of_totals_is_not_trained_on(gpuboost):
    Path("sums.csv").write_text("x,y\n" + "1,2.5\n" * 20 + "20,50\n")
    assert "total" in gpuboost("fit sums.csv --target y", fails=True).err


def test_a_truncated_archive_is_called_damaged(gpuboost):
    path = Path(saved("other.csv.gz")())
    path.write_bytes(path.read_bytes()[:-200])
    assert "damaged" in gpuboost(FIT.replace("clean.csv", path.name), fails=True).err
