"""CTGAN (Xu et al. 2019) as a rebalancing method, beside the default one.

    pip install ctgan  # Brings PyTorch. It is under the Business Source License, not MIT.
    python examples/ctgan_generator.py

One network is trained for each block, so it is far slower than "dbscan".
"""

import time

import numpy as np
import polars as pl
from ctgan import CTGAN
from sklearn.ensemble import HistGradientBoostingClassifier

import fairframe as ff

OPTIONS = {"sensitive": "sex", "label": "income", "favorable": ">50K"}


def ctgan(rows, quota, seed):
    """Learn one subgroup's rows, and draw `quota` more. CTGAN takes no nulls among numbers."""
    frame = rows.to_pandas()
    model = CTGAN(epochs=300, batch_size=100)
    model.set_random_state(seed)
    model.fit(frame, discrete_columns=list(frame.select_dtypes(exclude="number")))
    # It also draws numbers that cannot be, such as negative gains.
    numbers = frame.select_dtypes("number")
    made = model.sample(quota)
    return made.assign(**made[numbers.columns].clip(numbers.min(), numbers.max(), axis=1))


def evaluate(train, test):
    """The lower selection rate over the higher, and the accuracy, of a model fitted on `train`."""
    both = pl.concat([train.select(test.columns), test]).cast({pl.String: pl.Categorical})
    features = both.drop("income").to_pandas()
    is_rich = (both["income"] == ">50K").to_numpy()
    model = HistGradientBoostingClassifier(random_state=0)
    accepted = model.fit(features[: len(train)], is_rich[: len(train)]).predict(
        features[len(train) :]
    )
    rates = test.with_columns(rate=accepted).group_by("sex").agg(pl.col("rate").mean())["rate"]
    return rates.min() / rates.max(), np.mean(accepted == is_rich[len(train) :])


def main():
    train, test = ff.split(ff.datasets.adult().drop_nulls(), **OPTIONS)
    train = train.sample(10_000, seed=0)
    print("| Method | Rows added | Seconds | Disparate impact | Accuracy |\n|---|--:|--:|--:|--:|")
    for name, method in {"none": None, "dbscan": "dbscan", "CTGAN": ctgan}.items():
        start = time.perf_counter()
        rows = ff.rebalance(train, **OPTIONS, method=method) if method else train
        seconds = time.perf_counter() - start
        impact, accuracy = evaluate(rows, test)
        added = len(rows) - len(train)
        print(f"| {name} | {added:,} | {seconds:.1f} | {impact:.2f} | {accuracy:.3f} |")


if __name__ == "__main__":
    main()
