"""Redraws the pictures in docs/reports.md with Chromium: python examples/draw_gallery.py"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

import fairframe as ff

folder = Path(__file__).parents[1] / "docs" / "images"
random, n = np.random.default_rng(0), 20_000


def draw(name, result, height, top=0, **options):
    """A stretch of the result's page, in few colours so that the file is small."""
    with tempfile.TemporaryDirectory() as scratch:
        page, picture = Path(scratch, "page.html"), Path(scratch, "page.png")
        result.to_html(page, **options)
        browser = ["chromium", "--headless", "--hide-scrollbars", "--disable-background-networking"]
        if hasattr(os, "geteuid") and os.geteuid() == 0:  # Chromium has no sandbox for root.
            browser.append("--no-sandbox")
        window = [f"--window-size=1000,{top + height + 200}", f"--screenshot={picture}"]
        subprocess.run([*browser, *window, page.as_uri()], check=True, capture_output=True)
        stretch = Image.open(picture).convert("RGB").crop((0, top, 1000, top + height))
    few = stretch.quantize(256, Image.Quantize.MAXCOVERAGE)
    few.save(folder / f"{name}.png", optimize=True)


adult, income = ff.datasets.adult(), {"label": "income", "favorable": ">50K"}
draw("report", ff.audit(adult, ["race", "sex"], **income), 690)

sex = random.choice(["Female", "Male"], n)
races = {"Asian": 0.14, "Black": 0.19, "Hispanic": 0.21, "Pacific Islander": 0.01, "White": 0.45}
race = random.choice(list(races), n, p=list(races.values()))
score = random.normal(60, np.where(sex == "Female", 9, 13)).round(1)
applicants = pl.DataFrame({"sex": sex, "race": race, "score": score})
hiring = ff.audit(applicants, ["sex", "race"], score="score", select=0.25)
draw("local-law-144", hiring, 735, top=775, local_law_144=True)

grade = random.binomial(4, np.where(sex == "Female", 0.35, 0.45))
salary = (30_000 * 1.2**grade * random.lognormal(0.02 * (sex == "Male"), 0.1)).round(-1)
staff = pl.DataFrame({"sex": sex, "grade": grade + 1, "salary": salary}).head(2_000)
draw("gaps", ff.gaps(staff, "sex", "salary", explain="grade"), 585, title="Pay gap, 2026")

some = adult.sample(15_000, seed=0)
draw("tuning", ff.tune(some, "sex", **income, blind=True, impact_ratio=0.8), 940)
balanced = ff.rebalance(some, "sex", **income, provenance=True)
draw("new-rows", ff.check_rows(balanced, "sex", **income), 510)
