"""This package builds the features that trees split on.

A *feature* is one column of bins in a run's `BinMatrix`. Each *family* makes one kind: binned
numbers (`numeric.py`), encodings of one categorical column (`categorical.py`), target statistics of
several columns together (`combination.py`), sums of two numbers (`rotated.py`), and linear scores
of a text or vector (`projection.py`).

There are too many combinations and pairs to try them all. So the matrix has a fixed number of
*slots* for them, and each slot holds one *candidate* at a time. Every 25 trees the `Pool` does a
*refresh*: it keeps the candidates that gained most, and asks the families to replace the others.
When the run ends, each family turns the features that were used into those of `model/features.py`.

Read `family.py` first, then `numeric.py` as the simplest family, and then `pool.py`.
"""
