from fairframe._columns.identifiers import Repeats

__all__ = ["Repeats"]
