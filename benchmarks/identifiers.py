"""How often identifiers are misjudged, and how long judging takes.

python -m benchmarks.identifiers
"""

import numpy as np
import polars as pl

from benchmarks.timing import best_of, duration, print_table
from fairframe._columns.roles import Roles
from fairframe._groups.spec import Spec
from fairframe._tables.table import open_table
from tests import real_tables
from tests.columns import labelled, unseen
from tests.columns.population import Population


def judge(data, **options):
    table = open_table(data)
    spec = Spec.of(table, **(options or {"sensitive": ["sex", "race"], "label": "label"}))
    return lambda: set(Roles.of(table, spec, data.height).identifiers)


def misjudged(recipes, n, are_identifiers, is_named):
    wrong = []
    for name, (rows_each, make) in recipes.items():
        people = Population(n, rows_each)
        found = judge(people.table(**{name if is_named else "x": make(people)}))()
        wrong += [name] * (bool(found) != are_identifiers)
    return f"{len(wrong)} {' '.join(wrong)}".strip()


def made_up():
    for title, module in {"first": labelled, "second": unseen}.items():
        for n in (200, 3_000, 50_000):
            kinds = ((module.IDENTIFIERS, True), (module.FEATURES, False))
            errors = [misjudged(of, n, kind, named) for named in (1, 0) for of, kind in kinds]
            yield title, f"{n:,}", *errors


def public():
    for load in real_tables.WHOLE if real_tables.FOLDER.exists() else [real_tables.adult]:
        case = load()
        work, wanted = judge(case.data, **case.options), labelled.REAL_IDENTIFIERS[load.__name__]
        errors = (str(len(names)) for names in (wanted - work(), work() - wanted))
        yield load.__name__, str(case.data.width), *errors, duration(best_of(10, work))


def wide():
    for width in (250, 1_000, 4_000):
        values = np.random.default_rng(0).poisson(0.05, (8_000, width))
        yield (
            f"{width:,}",
            duration(best_of(1, judge(Population(8_000).table().hstack(pl.DataFrame(values))))),
        )


if __name__ == "__main__":
    errors = ["Missed", "False"]
    print_table(["List", "Rows", *errors, *(f"{e}, nameless" for e in errors)], made_up())
    print_table(["Table", "Columns", *errors, "Time"], public())
    print_table(["Sparse columns", "Time"], wide())
