"""The published method, written the obvious way, to test the fast one against."""

import math

import numpy as np
from sklearn.cluster import DBSCAN


def gower(frame):
    """The full distance matrix. Null is 0 from null, and 1 from any value."""
    total = np.zeros((frame.height, frame.height))
    for column in frame:
        if column.dtype.is_numeric():
            values = column.cast(float).to_numpy()
            span = (column.max() or 0) - (column.min() or 0)
            gaps = abs(values[:, None] - values) / (span or 1)
        else:
            values = np.array(column.to_list(), dtype=object)
            gaps = values[:, None] != values
        null = column.is_null().to_numpy()
        total += np.where(null[:, None] | null, null[:, None] != null, gaps)
    return total / frame.width


def classify(distances, eps):
    """scikit-learn's labels, and which rows are core."""
    least = max(2, round(math.log(len(distances))))
    model = DBSCAN(eps=eps, min_samples=least, metric="precomputed").fit(distances)
    return model.labels_, np.isin(np.arange(len(distances)), model.core_sample_indices_)


def search_eps(distances):
    """The eps that the bisection ends on, and every eps that it tried."""
    low, high, tried = 0.01, 1.1, []
    while high - low > 0.001:
        tried.append((low + high) / 2)
        labels = set(classify(distances, tried[-1])[0])
        if labels == {-1} or len(labels) > 2:
            low = tried[-1]
        else:
            high = tried[-1]
    return high, tried
