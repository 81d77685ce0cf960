"""What a user is told of the rows that were held out."""

from typing import TypedDict

# For each cautious hold-out: what it holds out, and how to declare that new rows will be like that.
_WORDS = {
    "last": ("the last dates", "If they will be later, set validation_split='last'."),
    "adjacent": (
        "blocks of adjacent rows",
        "If they will be of new groups, pass groups, or set validation_split='adjacent'.",
    ),
    "entities": ("whole groups", "If they will be of new groups, pass groups."),
    "copies": ("rows with their copies", "If not, drop the copies and use class_weight."),
}


class SplitReport(TypedDict):
    """An estimator's `validation_split_`: which rows were held out, why, and how they scored."""

    held_out: str  # the name of the hold-out that chose the settings, or "eval_set"
    reason: str
    cautious: dict[str, str]  # the other hold-outs that were tried, each with its reason
    scores: dict[str, dict[str, float]]  # by hold-out, then by metric
    disagreeing: str | None  # the cautious hold-out that scored clearly worse, if one did


def disagreement(report: SplitReport) -> str:
    """Return the warning that gives both scores, and the two ways to declare the case."""
    name = report["disagreeing"]
    assert name is not None
    usual, worse = report["scores"][report["held_out"]], report["scores"][name]
    metric, (rows, advice) = list(usual)[-1], _WORDS[name]
    return (
        f"The score depends on what new rows will be, since {report['cautious'][name]}: "
        f"{metric} is {usual[metric]:.4g} with random rows held out, but {worse[metric]:.4g} "
        f"with {rows}. The worse score is the one reported. If new rows will be like a random "
        f"sample of these, set validation_split='random'. {advice}"
    )
