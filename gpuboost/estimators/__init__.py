"""The scikit-learn estimators, and the way from their arguments to a `Task`.

`fit` sorts its arguments by table, and `arguments.open_table` makes each an `OpenedTable`. The
estimator then reads y for its loss, which gives a `LabelledTable`, and hands those to training.
"""
