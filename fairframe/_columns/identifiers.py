"""Finds the columns that name a person or a row, rather than describe one."""

import re

import polars as pl

_KEY_WORDS = {
    "id",
    "ids",
    "idx",
    "index",
    "key",
    "nbr",
    "no",
    "nr",
    "num",
    "number",
    "guid",
    "uuid",
}
_DOCUMENTS = {
    "address",
    "invoice",
    "licence",
    "license",
    "receipt",
    "reference",
    "serial",
    "ticket",
}
_CODE_WORDS = {"id", "code", "cd", "type", "category", "zip", "zipcode", "postcode"}
_PEOPLE = {
    *("account", "applicant", "borrower", "candidate", "client", "customer", "cust", "defendant"),
    *("emp", "employee", "household", "member", "passenger", "patient", "person", "respondent"),
    *("student", "subject", "user"),
}
_PERSONAL = {"email", "phone", "ssn", "iban", "passport", "surname", "username"}
_NAME_PARTS = {"first", "last", "full", "given", "family", "middle", "maiden"}
_WHOLE_NAMES = {"id", "index", "rowid", "rownum", "row number", "row nr", "row id", "unnamed 0"}


def is_identifier(name: str, values: pl.Series, n_distinct: int, n_table_rows: int) -> bool:
    """Judge a sample of a text or whole-number column, without its nulls.

    A name alone is weak evidence (`admission_type_id` is a code) and so is being distinct (a
    salary is), so most rules ask for both.
    """
    n, words = len(values), _words(name)
    is_text = not values.dtype.is_numeric()
    if n_distinct < min(n, 3) or n < 2:
        return False
    if _names_a_person(words) and (n_distinct > 20 or n_distinct > n / 2):
        return True
    if is_named_as_key(name) or (is_text and {"name", *_DOCUMENTS}.intersection(words[-1:])):
        return n_distinct > n / 2 and (n >= 20 or " ".join(words) in _WHOLE_NAMES | {"name"})
    if is_text:
        return _is_nearly_distinct(values, n_distinct) or _holds_emails(values)
    # Numbers drawn from so narrow a range would collide ten times over, unless they were issued.
    span = float(values.max()) - float(values.min()) + 1  # type: ignore[arg-type]
    return n_distinct == n and span <= min(n * n / 20, 10 * n_table_rows)


def is_named_as_key(name: str) -> bool:
    return not _KEY_WORDS.isdisjoint(_words(name)[-1:])


def is_named_as_code(name: str) -> bool:
    """For a column that is not an identifier, such as `admission_type_id` or `zip`."""
    return not _CODE_WORDS.isdisjoint(_words(name)[-1:])


def _words(name: str) -> list[str]:
    """
    >>> _words("PassengerId"), _words("patient_nbr"), _words("userID")
    (['passenger', 'id'], ['patient', 'nbr'], ['user', 'id'])
    """
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def _names_a_person(words: list[str]) -> bool:
    """Whether a column identifies people even where each of them has many rows."""
    *_, before, last = "", "", *words
    joined = {f"{word}{end}" for word in _PEOPLE for end in ("id", "name")}
    return (
        last in _PERSONAL | joined | {f"{part}name" for part in _NAME_PARTS}
        or (before in _PEOPLE | _PERSONAL and last in _KEY_WORDS | {"address"})
        or (before in {"", *_PEOPLE, *_NAME_PARTS} and last == "name")
    )


def _is_nearly_distinct(values: pl.Series, n_distinct: int) -> bool:
    """Leaves out the commonest value, which is often a blank or an "unknown"."""
    if n_distinct < 10:
        return False
    n_others = len(values) - values.unique_counts().to_numpy().max()
    return n_distinct - 1 >= 0.9 * n_others


def _holds_emails(values: pl.Series) -> bool:
    first = values.head(20).cast(pl.String).to_list()
    return sum(bool(re.fullmatch(r"[^@\s]+@[^@\s]+\.\w+", text)) for text in first) > len(first) / 2
