"""The default method beside the published one, for a boosted model: python -m benchmarks.guards"""

import warnings

import fairframe as ff
from benchmarks.timing import print_table
from benchmarks.tune import ACS_OPTIONS, TABLES
from tests import real_tables

METHODS = ["none", "dbscan-strict", "dbscan"]


def rows():
    for name, load in (TABLES | {"Bank": real_tables.bank}).items():
        case = load()
        options = case.options | (ACS_OPTIONS if name == "ACS" else {})
        found = ff.compare(case.data, **options, methods=METHODS, model="boosting").summary
        cells = found.select("disparate_impact", "accuracy").rows()
        yield name, *(f"{impact:.2f} / {accuracy:.3f}" for impact, accuracy in cells)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ff.FairframeWarning)
    print_table(["Disparate impact / accuracy", *(f"`{name}`" for name in METHODS)], rows())
