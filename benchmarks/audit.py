"""An audit beside Fairlearn's `MetricFrame` and a bare DuckDB `GROUP BY` of the same columns.

Run with `python -m benchmarks.audit`. Each time is the best of several runs, taken in turn.
"""

import time

import duckdb
import numpy as np
import polars as pl
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate

import fairframe as ff
from benchmarks.synthetic import OPTIONS, people
from fairframe._audit.api import audit

METRICS = {"selection_rate": selection_rate, "tpr": true_positive_rate, "fpr": false_positive_rate}
BARE = "SELECT race, sex, approved, decision, count(*) FROM {} GROUP BY ALL"
FAIR_AUDIT = "FROM fair_audit('loans', ['race', 'sex'], 'approved', 1, prediction := 'decision')"


def decided(n):
    """Applicants with a noisy model's score and decision."""
    loans = people(n)
    odds = 2 * loans["approved"].to_numpy() - 1 + np.random.default_rng(1).logistic(size=n)
    return loans.with_columns(score=1 / (1 + np.exp(-odds)), decision=(odds > 0).astype(np.int8))


def best_times(jobs, repeats):
    times = dict.fromkeys(jobs, float("inf"))
    for _ in range(repeats):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            times[name] = min(times[name], time.perf_counter() - start)
    return times


def fairlearn_time(loans, ours):
    """Three rates, with no intervals or tests. They must agree with ours."""
    frame = loans.select("race", "sex", "approved", "decision").to_pandas()

    def rates():
        theirs = MetricFrame(
            metrics=METRICS,
            y_true=frame["approved"],
            y_pred=frame["decision"],
            sensitive_features=frame[["race", "sex"]],
        ).by_group
        np.testing.assert_allclose(ours.select(*METRICS), theirs)

    return best_times({"fairlearn": rates}, 20 if loans.height < 10_000 else 1)["fairlearn"]


def side_by_side(n):
    loans = decided(n).select("race", "sex", "approved", "decision")
    connection = duckdb.connect()
    ff.register(connection)
    connection.register("frame", loans.to_arrow(compat_level=pl.CompatLevel.newest()))
    connection.execute("CREATE TABLE loans AS FROM frame")
    jobs = {
        "python": lambda: audit(loans, **OPTIONS, prediction="decision").groups,
        "bare frame": lambda: connection.execute(BARE.format("frame")).fetchall(),
        "sql": lambda: connection.execute(FAIR_AUDIT).fetchall(),
        "bare table": lambda: connection.execute(BARE.format("loans")).fetchall(),
    }
    times = best_times(jobs, 20 if n < 10_000 else 7)
    peer = fairlearn_time(loans, jobs["python"]()) if n <= 1_000_000 else None
    for name, ours, bare in [
        ("`audit(frame).groups`", times["python"], times["bare frame"]),
        ("`fair_audit` over a DuckDB table", times["sql"], times["bare table"]),
    ]:
        versus = f"{1000 * peer:,.0f} ms | {peer / ours:,.1f}x" if peer else "not run | "
        print(
            f"| {n:,} | {name} | {1000 * ours:,.0f} ms | {versus} | {1000 * bare:,.1f} ms "
            f"| {ours / bare:.1f}x |"
        )


def periods(n):
    """Two years of months against one month, and against an audit with no periods at all."""
    loans = decided(n).select("race", "sex", "approved", "decision")
    days = np.random.default_rng(2).integers(0, 730, n)
    start = np.datetime64("2025-01-01")
    loans = loans.with_columns(
        many=start + days, one=start + days % 31, month=days * 24 // 730, same=days * 0
    )

    def over(column, period=None):
        options = {"prediction": "decision", "over": column, "period": period}
        return lambda: audit(loans, **OPTIONS, **options).periods

    jobs = {
        "none": lambda: audit(loans, **OPTIONS, prediction="decision").groups,
        "one date": over("one", "month"),
        "many dates": over("many", "month"),
        "one value": over("same"),
        "many values": over("month"),
    }
    times = best_times(jobs, 7)
    for kind in ("date", "value"):
        many, one = times[f"many {kind}s"], times[f"one {kind}"]
        print(
            f"| {n:,} | {kind}s | {1000 * many:,.0f} ms | {many / one:.2f}x "
            f"| {many / times['none']:.2f}x |"
        )


def features(n):
    loans = decided(n).with_columns(person=pl.row_index() // 3)
    scored = {**OPTIONS, "score": "score", "select": 0.3}

    def fresh(**options):
        return audit(loans, **OPTIONS, prediction="decision", **options)

    jobs = {
        "`.summary`": lambda: fresh().summary,
        "`.pairs`": lambda: fresh().pairs,
        "`.groups` with `weight`": lambda: fresh(weight="hours").groups,
        "`.groups` with `score`": lambda: fresh(score="score").groups,
        "`.groups` with `select`": lambda: audit(loans, **scored).groups,
        "`.groups` with `person`": lambda: fresh(person="person").groups,
        "`.checks()`": lambda: fresh().checks(),
        "`.curve`": lambda: audit(loans, **scored).curve,
        "`.proxies()`": lambda: fresh().proxies(),
        "`.subgroups()`": lambda: fresh().subgroups(),
        "`.consistency()`": lambda: fresh().consistency(),
    }
    return best_times(jobs, 2)


def main():
    print("| Rows | Call | Time | MetricFrame | Speed-up | Bare GROUP BY | Times the bare scan |")
    print("|--:|---|--:|--:|--:|--:|--:|")
    for n in (1_000, 1_000_000, 10_000_000):
        side_by_side(n)
    print(
        "\n| Rows | Over | 24 periods | Times one period | Times no `over` |\n|--:|---|--:|--:|--:|"
    )
    periods(1_000_000)
    print("\n| An audit, then | 1,000 rows | 1,000,000 rows |\n|---|--:|--:|")
    small, large = features(1_000), features(1_000_000)
    for name in small:
        print(f"| {name} | {1000 * small[name]:,.0f} ms | {1000 * large[name]:,.0f} ms |")


if __name__ == "__main__":
    main()
