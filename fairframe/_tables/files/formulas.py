"""Keeps text from running as a formula when a spreadsheet opens a CSV file.

Such text gains the apostrophe that spreadsheets use to mark text, and loses it when read again.
Text that merely starts with a sign, such as a phone number or `-`, is data and stays as it is.
"""

import polars as pl

# Whatever follows `=`; after another sign, a function call, a DDE link or a comparison.
FORMULA = r"(?s)^('*(?:=.|[+\-@].*(?:[A-Za-z]\s*\(|[|<])))"


def disarm(text: pl.Expr) -> pl.Expr:
    return text.str.replace(FORMULA, "'$1")


def restore(text: pl.Expr) -> pl.Expr:
    return text.str.replace(FORMULA.replace("^", "^'", 1), "$1")
