"""An audit as JSON, for other programs and for the record."""

from typing import TYPE_CHECKING

from fairframe._audit.measures import MAX_PAIRED_GROUPS, Measures
from fairframe._audit.report.findings import findings
from fairframe._output.stored import Format, Saving

if TYPE_CHECKING:
    from fairframe._audit.result import Audit

AUDIT = Format("audit", version=1)


def as_json(audit: "Audit", measures: Measures, path: Saving) -> str:
    subject, groups = measures.subject, measures.census.groups
    keys = (*groups.keys, *(subject.strata.keys if subject.strata else ()))
    record = {
        "options": {
            "sensitive": groups.names,
            "label": subject.spec.outcome.name,
            "favorable": subject.spec.outcome.favorable,
            "prediction": subject.prediction and subject.prediction.name,
            "score": subject.score,
            "weight": subject.weight,
            "strata": subject.strata and subject.strata.names[0],
            "bins": {k.name: k.edges for k in keys if k.edges},
            "min_share": subject.spec.groups.min_share,
            "beta": subject.beta,
            "opportunity_gap": subject.opportunity_gap,
        },
        "findings": findings(measures),
        "summary": audit.summary.row(0, named=True),
        "groups": audit.groups,
        "by": {name: audit.by(name).groups for name in groups.names},
        "pairs": audit.pairs if audit.groups.height <= MAX_PAIRED_GROUPS else None,
        "calibration": audit.calibration if subject.score is not None else None,
        "strata": audit.strata if subject.strata else None,
    }
    return AUDIT.dump(record, path)
