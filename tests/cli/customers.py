import numpy as np
import pandas as pd

QUICK = "--n-estimators 20 --learning-rate 0.3 --boosting-type plain --no-score --device cpu"
FIT = f"fit clean.csv --target churned --ignore id {QUICK}"


def customers(n=200):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": [f"{number:05}" for number in rng.permutation(n)],
            "monthly spend": rng.uniform(5, 3000, n).round(2),
            "branch": rng.choice(["007", "7", "012"], n),
            "town": rng.choice(["Köln", "Besançon", "Aarhus, North", None], n),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
            "paperless": rng.random(n) < 0.5,
        }
    )
    risk = frame["monthly spend"] / 3000 + (frame.branch == "007") + (frame.town == "Köln")
    risk += frame.paperless / 2 + (frame.joined.dt.year - 2020) / 2
    frame.loc[::17, "monthly spend"] = np.nan
    return frame.assign(churned=np.where(risk > 1.7, "yes", "no"))
