"""Draws what DBSCAN-SMOTE does to one subgroup: python examples/draw_method.py [picture.png]"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from sklearn.cluster import DBSCAN

import fairframe as ff

n = 260
points = np.random.default_rng(5).multivariate_normal([0, 0], [[1, 0.55], [0.55, 1]], 2 * n)
table = pl.DataFrame(points, ["x", "y"]).with_columns(group=0, label=pl.int_range(2 * n) < n)

with tempfile.TemporaryDirectory() as folder:
    record = Path(folder, "record.json")
    result = ff.rebalance(
        table, "group", "label", target=1.2, method="dbscan-strict", record=record
    )
    [eps] = json.loads(record.read_text())["subgroups"][0]["eps"]

# The record gives eps. Gower distance on two numbers is half of the range-scaled L1 distance.
rows = points[:n]
scaled = rows / np.ptp(rows, axis=0) / 2
model = DBSCAN(eps + 1e-6, min_samples=round(np.log(n)), metric="manhattan").fit(scaled)
is_core, is_noise = np.isin(np.arange(n), model.core_sample_indices_), model.labels_ == -1
new = result.filter("is_synthetic").select("x", "y").to_numpy()

figure = Figure(figsize=(7, 4), layout="constrained")
axes = figure.subplots()
axes.scatter(*rows[is_core].T, s=18, color="#b4c0cc", label="core")
axes.scatter(*rows[~is_core & ~is_noise].T, s=36, color="#0b62a4", label="border: the parents")
axes.scatter(*rows[is_noise].T, s=26, color="#555555", marker="x", label="noise: never used")
axes.scatter(*new.T, s=26, color="#e8710a", marker="^", label="new")
axes.legend(frameon=False, loc="upper left")
axes.set_axis_off()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "dbscan-smote.png", dpi=120)
