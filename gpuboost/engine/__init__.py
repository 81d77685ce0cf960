"""The engine carries out one *run* of boosting: one sequence of trees with fixed settings.

`cache.py` turns the settings into a `Plan`, from which `state.py` and `scratch.py` allocate all
arrays. `round.py` lists the stages of one tree, `replay.py` records them once and replays them, and
`run.py` is the loop over batches of trees. Finished trees wait on the device in `ring.py` until the
host fetches them. `average.py` and `side_by_side.py` drive several runs.
"""
