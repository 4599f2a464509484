"""What a column's name hints at. Names are English at best, so a hint only settles a doubt."""

import re
from enum import IntEnum


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_KEYS = _set("id ids idx key nbr no nr num number guid uuid code ref reference")
_DOCUMENTS = _set("address invoice licence license name receipt serial ticket")
_PEOPLE = _set(
    "account applicant borrower candidate client customer cust defendant driver emp employee "
    "household individual member participant passenger patient person respondent student "
    "subject user worker"
)
_PERSONAL = _set("email phone mobile ssn iban passport surname username")
_NAME_PARTS = _set("first last full given family middle maiden")
_MEASURES = _set(
    "age amount balance bonus cents cost count date day income pay price rank revenue salary "
    "score time timestamp total value wage weight year"
)
_KINDS = _set(
    "category city country county item job postal postcode product shop store title type zip "
    "zipcode"
)
_CODES = _set("id code cd type category zip zipcode postcode")


class Hint(IntEnum):
    """What a name adds to the `Verdict` on the values."""

    FEATURE = -2
    NONE = 0
    KEY = 2
    PERSON = 3


def hint_of(name: str) -> Hint:
    """
    >>> [hint_of(name).name for name in ("id_customer", "claimNo", "price_index", "x")]
    ['PERSON', 'KEY', 'FEATURE', 'NONE']
    """
    words = _words(name)
    if _names_a_person(words):
        return Hint.PERSON
    if not (_MEASURES | _KINDS).isdisjoint(words):
        return Hint.FEATURE
    is_key = (
        not (_KEYS | _DOCUMENTS).isdisjoint(words[-1:])
        or words[:1] == ["id"]
        or " ".join(words) in {*_PEOPLE, "index", "rowid", "unnamed 0"}
    )
    return Hint.KEY if is_key else Hint.NONE


def is_named_as_code(name: str) -> bool:
    """For a column that is not an identifier, such as `admission_type_id` or `zip`."""
    return not _CODES.isdisjoint(_words(name)[-1:])


def _words(name: str) -> list[str]:
    """
    >>> _words("PassengerId"), _words("patient_nbr"), _words("userID")
    (['passenger', 'id'], ['patient', 'nbr'], ['user', 'id'])
    """
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def _names_a_person(words: list[str]) -> bool:
    *_, before, last = "", "", *words
    return (
        (before in {"", *_PEOPLE} and last in _PERSONAL)
        or last.removesuffix("id") in _PEOPLE - {last}
        or last.removesuffix("name") in (_PEOPLE | _NAME_PARTS) - {last}
        or (before in _PEOPLE | _PERSONAL and last in _KEYS | {"address"})
        or (before in {"", *_PEOPLE, *_NAME_PARTS} and last == "name")
        or (before == "id" and last in _PEOPLE)
    )
