"""An audit as JSON, for other programs and for the record."""

import json
from typing import TYPE_CHECKING

import numpy as np

from fairframe._audit.measures import MAX_PAIRED_GROUPS, Measures
from fairframe._audit.report.findings import findings

if TYPE_CHECKING:
    from fairframe._audit.result import Audit

FORMAT_VERSION = 1


def as_json(audit: "Audit", measures: Measures) -> str:
    subject, grouping = measures.subject, measures.subject.grouping
    record = {
        "format_version": FORMAT_VERSION,
        "options": {
            "sensitive": grouping.sensitive,
            "label": grouping.label.name,
            "favorable": grouping.favorable,
            "prediction": subject.prediction and subject.prediction.name,
            "score": subject.score,
            "weight": subject.weight,
            "strata": subject.strata and subject.strata.name,
            "bins": {k.name: k.edges for k in (*grouping.keys, subject.strata) if k and k.edges},
            "min_share": subject.min_share,
            "beta": subject.beta,
            "opportunity_gap": subject.opportunity_gap,
        },
        "findings": findings(measures),
        "summary": audit.summary.row(0, named=True),
        "groups": audit.groups.to_dicts(),
        "by": {name: audit.by(name).groups.to_dicts() for name in grouping.sensitive},
        "pairs": audit.pairs.to_dicts() if audit.groups.height <= MAX_PAIRED_GROUPS else None,
        "calibration": audit.calibration.to_dicts() if subject.score is not None else None,
        "strata": audit.strata.to_dicts() if subject.strata else None,
    }
    # A sensitive value may be a date or an infinity, which JSON can hold only as text.
    plain = json.loads(json.dumps(record, default=_plain), parse_constant=str)
    return json.dumps(plain, indent=2, ensure_ascii=False) + "\n"


def _plain(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else str(value)
