"""What each name in `_options.METHODS` stands for. docs/methods.md gives the sources."""

from fairframe._growth.methods import clusters, copies, fair_smote, neighborhoods, ranker, sizes
from fairframe._growth.methods.dbscan import dbscan, dbscan_strict
from fairframe._growth.methods.method import Method
from fairframe._growth.methods.parents import smote, smote_drawn
from fairframe._growth.methods.remedy import remedy

_OVERALL = ("overall",)
_ALL = [
    Method("dbscan", grow=dbscan, thins=True),
    Method("dbscan-strict", grow=dbscan_strict, keeps_ties=False),
    Method("smote", grow=smote, thins=True),
    Method("borderline", choose=neighborhoods.borderline, grow=smote_drawn),
    Method("adasyn", choose=neighborhoods.adasyn, grow=smote_drawn),
    Method("kmeans", choose=clusters.sparse_clusters, grow=smote_drawn),
    Method("duplicate", grow=copies.copy, invents=False, thins=True),
    Method("undersample", sizes.shrunk, copies.drop_at_random),
    Method(
        "uniform",
        sizes.independent,
        copies.drop_at_random,
        copies.copy,
        invents=False,
        own_targets=_OVERALL,
    ),
    Method(
        "preferential",
        sizes.independent,
        ranker.preferential,
        copies.copy_drawn,
        invents=False,
        own_targets=_OVERALL,
    ),
    Method("massage", sizes.relabeled, ranker.massage, relabels=True, own_targets=_OVERALL),
    Method(
        "fair-smote",
        sizes.largest,
        grow=fair_smote.mutate,
        screen=fair_smote.situation_test,
        own_targets=("max",),
    ),
    Method(
        "remedy", remedy, grow=copies.copy, invents=False, leaves_gaps=True, own_targets=("max",)
    ),
]
METHODS = {method.name: method for method in _ALL}
