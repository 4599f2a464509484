"""What each name in `_options.METHODS` stands for. docs/methods.md gives the sources."""

from fairframe._options import TARGET
from fairframe._rebalance.methods import clusters, copies, fair_smote, neighborhoods, ranker, sizes
from fairframe._rebalance.methods.dbscan import dbscan, dbscan_strict
from fairframe._rebalance.methods.method import Method
from fairframe._rebalance.methods.parents import smote, smote_drawn
from fairframe._rebalance.methods.remedy import remedy

_OVERALL = ("overall",)

DBSCAN = Method(grow=dbscan)
DBSCAN_STRICT = Method(grow=dbscan_strict)
SMOTE = Method(grow=smote)
BORDERLINE = Method(choose=neighborhoods.borderline, grow=smote_drawn)
ADASYN = Method(choose=neighborhoods.adasyn, grow=smote_drawn)
KMEANS = Method(choose=clusters.sparse_clusters, grow=smote_drawn)
DUPLICATE = Method(grow=copies.copy)
UNDERSAMPLE = Method(sizes=sizes.shrunk, choose=copies.drop_at_random)
UNIFORM = Method(
    sizes=sizes.independent,
    choose=copies.drop_at_random,
    grow=copies.copy,
    own_targets=_OVERALL,
)
PREFERENTIAL = Method(
    sizes=sizes.independent,
    choose=ranker.preferential,
    grow=copies.copy_drawn,
    own_targets=_OVERALL,
)
MASSAGE = Method(sizes=sizes.relabeled, choose=ranker.massage, relabels=True, own_targets=_OVERALL)
FAIR_SMOTE = Method(
    sizes=sizes.largest,
    grow=fair_smote.mutate,
    screen=fair_smote.situation_test,
    own_targets=(TARGET,),
)
REMEDY = Method(sizes=remedy, grow=copies.copy, own_targets=(TARGET,))
