"""What a column's name hints at. Names are English at best, so a hint only settles a doubt."""

import re
from enum import IntEnum


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_KEYS = _set("id ids idx key nbr no nr num number guid uuid code ref reference")
_DOCUMENTS = _set("address badge invoice licence license name receipt serial ticket")
_PEOPLE = _set(
    "account adviser agent applicant borrower candidate client customer cust defendant doctor "
    "driver emp employee hh household individual kin manager member officer participant passenger "
    "patient person respondent staff student subject supervisor teacher user worker"
)
_PERSONAL = _set("email phone mobile ssn iban passport surname forename username")
_NAME_PARTS = _set("first last full given family middle maiden")
_FEATURES = _set(
    "age amount balance bonus category cents city cost count country county date day department "
    "fee grade income item job limit pay per postal postcode premium price product rank rent "
    "revenue salary score shop store time timestamp title total type value wage weight year zip "
    "zipcode"
)
_CODES = _set("id code cd type category zip zipcode postcode")


class Hint(IntEnum):
    """How strongly a name says "identifier"."""

    FEATURE = -1
    NONE = 0
    KEY = 1
    PERSON = 2


def hint_of(name: str) -> Hint:
    """
    >>> [hint_of(name).name for name in ("NAME LAST", "claimNo", "price_index", "x")]
    ['PERSON', 'KEY', 'FEATURE', 'NONE']
    """
    words = _words(name)
    if is_named_as_person_id(name) or is_named_as_part_of_a_name(name):
        return Hint.PERSON
    if not _FEATURES.isdisjoint(words):
        return Hint.FEATURE
    *_, before, last = "", "", *words
    is_theirs = before in {"", *_PEOPLE} and last in {"name", *_PERSONAL}
    is_contact = before in _PEOPLE | _PERSONAL and last in {"address", *_KEYS}
    if is_theirs or is_contact or last.removesuffix("name") in _PEOPLE:
        return Hint.PERSON
    is_row_number = " ".join(words) in ("index", "rowid", "unnamed 0")
    is_key = last in _KEYS | _DOCUMENTS or words[:1] == ["id"] or is_row_number
    return Hint.KEY if is_key else Hint.NONE


def is_named_as_person_id(name: str) -> bool:
    """Such as `patient_nbr`, `id_customer` or `userid`."""
    *_, before, last = "", "", *_words(name)
    is_one_word = last.endswith("id") and last.removesuffix("id") in _PEOPLE
    return (
        is_one_word or (before in _PEOPLE and last in _KEYS) or (before == "id" and last in _PEOPLE)
    )


def is_named_as_part_of_a_name(name: str) -> bool:
    """Such as `NAME LAST`, `middle_names` or `firstname`."""
    letters = "".join(_words(name)).removesuffix("s")
    return any(letters.endswith((f"{part}name", f"name{part}")) for part in _NAME_PARTS)


def is_named_as_code(name: str) -> bool:
    """For a column that is not an identifier, such as `admission_type_id` or `zip`."""
    return not _CODES.isdisjoint(_words(name)[-1:])


def _words(name: str) -> list[str]:
    """
    >>> _words("PassengerId"), _words("patient_nbr"), _words("userID")
    (['passenger', 'id'], ['patient', 'nbr'], ['user', 'id'])
    """
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]
