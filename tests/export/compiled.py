"""Building an exported model with `driver.c`, and predicting with it."""

import struct
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd

WARNINGS = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
C99 = ["gcc", "-std=c99", *WARNINGS]
CPP = ["g++", "-x", "c++", "-std=c++11", *WARNINGS]
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


def run(command, folder, **options):
    done = subprocess.run(command, cwd=folder, capture_output=True, **options)
    assert done.returncode == 0 and not done.stderr, done.stderr.decode(errors="replace")
    return done.stdout


def encoded(text):
    if isinstance(text, bytes):
        return text
    return text.encode(errors="surrogatepass").replace(b"\0", b"\xc0\x80")


class Compiled:
    def __init__(self, model, folder, compiler=C99):
        self.folder = folder
        model.export_c(folder / "m.c")
        run([*compiler, "-I.", "m.c", Path(__file__).with_name("driver.c"), "-lm"], folder)
        lists = run(["./a.out"], folder, input=b"").split(b"\xff")[:3]
        self.number_names, self.string_names, self.output_names = (
            [name.replace(b"\xc0\x80", b"\0").decode() for name in one.split(b"\0")[:-1]]
            for one in lists
        )

    def predict(self, table):
        """Return the raw and the linked outputs for a dict of columns, or a frame."""
        n_rows = len(table[next(iter(table))])
        numbers = np.array([_numbers(table, name) for name in self.number_names]).reshape(
            -1, n_rows
        )
        strings = [list(table[name]) for name in self.string_names]
        content = []
        for row in range(n_rows):
            content += b"\n", numbers[:, row].tobytes()
            for text in (column[row] for column in strings):
                spelled = b"" if pd.isna(text) else encoded(text)
                content += struct.pack("i", -1 if pd.isna(text) else len(spelled)), spelled
        output = run(["./a.out"], self.folder, input=b"".join(content)).split(b"\xff", 3)[3]
        return np.frombuffer(output).reshape(n_rows, 2, -1).transpose(1, 0, 2)


def _numbers(table, name):
    if name not in table:
        vector, _, part = name.rpartition(" (part ")
        return np.array([*table[vector]], np.float64)[:, int(part[:-1])]
    column = np.asarray(table[name])
    if column.dtype.kind == "M":
        column = column - np.datetime64(0, "s")
    return column / np.timedelta64(1, "s") if column.dtype.kind == "m" else column.astype(float)
