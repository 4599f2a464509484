"""Tables whose gaps are known."""

import numpy as np
import polars as pl
from hypothesis import strategies as st

import fairframe as ff

BERKELEY = {  # Admitted and applied, in departments A to F.
    "men": [(512, 825), (353, 560), (120, 325), (138, 417), (53, 191), (22, 373)],
    "women": [(89, 108), (17, 25), (202, 593), (131, 375), (94, 393), (24, 341)],
}


def berkeley():
    rows = [
        (sex, department, place < admitted)
        for sex, counts in BERKELEY.items()
        for department, (admitted, applied) in zip("ABCDEF", counts, strict=True)
        for place in range(applied)
    ]
    return pl.DataFrame(rows, ["sex", "department", "admitted"], orient="row")


def paid(**groups):
    """From each group's list of amounts."""
    rows = [(sex, pay) for sex, amounts in groups.items() for pay in amounts]
    return pl.DataFrame(rows, {"sex": pl.String, "pay": pl.Float64}, orient="row")


def staff(n, seed=0):
    """Women are 4 years younger, 1 more grade lower than that explains, and paid 3 less for both.

    A year adds 0.5 and a tenth of a grade, and a grade adds 6. So women's mean is lower by 3
    directly, by 6 through the grade, and by 4 * (0.5 + 0.6) through age.
    """
    random = np.random.default_rng(seed)
    is_woman = random.random(n) < 0.45
    age = random.normal(44 - 4 * is_woman, 9)
    grade = 0.1 * age - is_woman + random.normal(0, 1.5, n)
    site = random.integers(0, 3, n)
    noise = random.normal(0, 3 + 2 * is_woman + 0.15 * np.abs(age - 40))
    return pl.DataFrame(
        {
            "sex": np.where(is_woman, "F", "M"),
            "age": age,
            "grade": grade,
            "site": np.array(["north", "south", "west"])[site],
            "pay": 60 + 0.5 * age + 6 * grade + 2 * site - 3 * is_woman + noise,
            "bonus": np.where(random.random(n) < 0.6, random.gamma(2, 5, n), 0),
            "month": random.integers(1, 4, n),
            "w": random.uniform(0.2, 3, n),
        }
    )


PLANTED = {"difference": -13.4, "direct": -3, "indirect": -6, "spurious": -4.4}


def guessed(n, seed=0):
    """Each row's group is drawn from its probabilities, and the means are 50, 40 and 45."""
    random = np.random.default_rng(seed)
    chances = random.dirichlet([1.0, 0.5, 0.4], n)
    group = (random.random((n, 1)) > chances.cumsum(axis=1)[:, :2]).sum(axis=1)
    pay = random.normal(np.array([50, 40, 45])[group], 4 + 4 * (group == 1))
    return pl.DataFrame(chances, ["p_a", "p_b", "p_c"]).with_columns(pay=pay)


CHANCES = {"A": "p_a", "B": "p_b", "C": "p_c"}


def said(result):
    return " ".join(str(result).split())


def opened(result, folder):
    result.to_json(folder / "gaps.json")
    return ff.Gaps.from_json(folder / "gaps.json")


def failure(result, *limit, **limits):
    """The message of a check, which is empty if it passes."""
    try:
        result.check(*limit, **limits)
    except ff.FairnessCheckError as error:
        return str(error)
    return ""


@st.composite
def payrolls(draw, least=12):
    """Two to four groups with skewed pay that may tie, and columns of every awkward kind."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    sizes = draw(st.lists(st.integers(least, 80), min_size=2, max_size=4))
    group = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    n, scale = len(group), draw(st.sampled_from([0.01, 20, 50_000]))
    tenure = random.gamma(3, 2, n) + 0.3 * group
    level = random.integers(0, draw(st.integers(2, 3)), n)
    pay = np.exp(0.05 * tenure + 0.2 * level - 0.1 * group + random.normal(0, 0.1 + 0.1 * level))
    table = pl.DataFrame(
        {
            "sex": np.array(list("ABCD"))[group],
            "pay": scale * pay.round(draw(st.sampled_from([1, 3, 12]))),
            "tenure": tenure + draw(st.sampled_from([0, 2000])),
            "level": np.array(["junior", "middle", "senior"])[level],
            "remote": random.random(n) < 0.5,
            "w": random.uniform(0.5, 2, n) if draw(st.booleans()) else np.ones(n),
        }
    )
    return table.with_columns(months=12 * pl.col("tenure"))  # A copy, in other units.
