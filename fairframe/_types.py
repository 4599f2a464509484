"""The types in public signatures. Other libraries' objects are known by their methods."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypeVar

import polars as pl

from fairframe._options import MethodName, ModelName


class ArrowTable(Protocol):
    """A pandas frame, an Arrow table or a DuckDB relation."""

    def __arrow_c_stream__(self, requested_schema: Any = ..., /) -> object: ...


class Dataset(Protocol):
    """A Hugging Face dataset or an Iceberg table."""

    def to_polars(self) -> Any: ...


class SparkFrame(Protocol):
    def mapInArrow(self, func: Any, schema: Any) -> Any: ...


class Classifier(Protocol):
    """A model or a pipeline in scikit-learn's style."""

    def fit(self, X: Any, y: Any, /) -> Any: ...

    def predict(self, X: Any, /) -> Any: ...


FilePath: TypeAlias = str | PathLike[str]
EagerData: TypeAlias = pl.DataFrame | ArrowTable | Dataset | FilePath
LocalData: TypeAlias = EagerData | pl.LazyFrame
Data: TypeAlias = LocalData | SparkFrame

# In `data: Frame | EagerData`, a lazy or Spark frame gives its own kind, and the rest a DataFrame.
if TYPE_CHECKING:
    import typing_extensions

    Frame = typing_extensions.TypeVar(
        "Frame", bound=pl.DataFrame | pl.LazyFrame | SparkFrame, default=pl.DataFrame
    )
else:
    Frame = TypeVar("Frame")

Model: TypeAlias = ModelName | Classifier
Method: TypeAlias = MethodName | Callable[..., LocalData]
Targets: TypeAlias = Literal["overall", "max", "equal_size"] | float | LocalData
Rules: TypeAlias = str | pl.Expr | Sequence[str | pl.Expr]
