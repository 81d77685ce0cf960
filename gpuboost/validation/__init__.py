"""Decides which training rows are held out to judge a fit, and why.

Start at `split.decide_split`. It combines what the user has declared with what `evidence` finds in
the rows, by the tests in `structure`, and returns one or more `holdout.Holdout`s. `folds` turns a
hold-out into datasets for the trials, `cross` turns it into the folds of the parameter `cv`, and
`report` words the result for the user. The final model still trains on all rows, unless early
stopping needs some of them.
"""
