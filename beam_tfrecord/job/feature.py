"""One entry of `features` or `feature_lists`."""

import datetime
import itertools
import math
import zoneinfo
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field, PositiveInt

from beam_tfrecord.errors import show, suggest
from beam_tfrecord.job.base import KeyProblem, Model, Number, Path, Text, unboxed

FeatureType = Literal["int64", "float", "bytes"]
RawType = Literal["uint8", "int8", "int16", "int32", "float16", "float32", "float64"]
TimeUnit = Literal["s", "ms", "us", "ns", "day"]

_TO_IDS = ("classes", "vocabulary", "hash_buckets", "boundaries")
_ARITHMETIC = ("clip", "log1p", "scale")


class Time(Model):
    """Reads a time and writes it as a count of `unit` since 1970 UTC."""

    format: Text | None = Field(
        default=None,
        description="Of the input: strptime codes, epoch_s or epoch_ms. Else detected.",
    )
    zone: Text | None = Field(default=None, description="Of times that state none. Default UTC.")
    unit: TimeUnit = Field(default="us", description="Of the output.")

    @classmethod
    def _expand(cls, value: Any) -> Any:
        if value in (True, "true"):
            return {}
        return {"format": value} if isinstance(value, str) else value

    @pydantic.field_validator("zone")
    @classmethod
    def _check_zone(cls, zone: str) -> str:
        try:
            zoneinfo.ZoneInfo(zone)
        except (KeyError, ValueError, OSError):
            near = suggest(zone, zoneinfo.available_timezones())
            raise ValueError(f"{show(zone)} is not a time zone{near}") from None
        return zone


class ReadFile(Model):
    """Stores the content of the file that the cell names."""

    root: Path | None = Field(
        default=None, description="No path may leave it. Default: the table's folder."
    )

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {} if value in (True, "true") else value


class Vocabulary(Model):
    """Tokens to ids: 0 is padding, 1 is unknown, and tokens start at 2."""

    top: PositiveInt | None = Field(
        default=None, description="Keep this many of the commonest tokens."
    )
    min_count: PositiveInt = Field(default=1, description="Drop tokens that are rarer than this.")
    file: Path | None = Field(
        default=None, description="Take the tokens from this file, one a line."
    )

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {} if value in (True, "true", "auto") else value

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.file and (self.top or self.min_count > 1):
            raise KeyProblem("file", "a vocabulary from a file takes no top or min_count")
        return self


def _source_value(value: Any) -> Any:
    """A default as JSON can hold it. Text is parsed later, as a cell would be."""
    value = unboxed(value)
    if isinstance(value, list | tuple):
        return tuple(map(_source_value, value))
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, bool) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value).lower()
    if not isinstance(value, str | int | float):
        raise ValueError("expected a number, a text or a list of them")
    return value


_Bound = Annotated[
    Number | None, BeforeValidator(lambda bound: None if bound in ("null", "~") else bound)
]


class Feature(Model):
    """How one feature is made. `int64`, `float` or `bytes` alone is short for its `type`."""

    type: FeatureType | None = Field(default=None, description="What the source is parsed as.")
    column: Text | None = Field(
        default=None, description="The source. Default: the feature's name."
    )
    columns: Text | tuple[Text, ...] | None = Field(
        default=None, description="Packs many columns: a glob, in file order, or a list."
    )
    default: Annotated[Any, BeforeValidator(_source_value)] = Field(
        default=None, description="The source value that replaces a missing one, and NaN."
    )
    required: bool = Field(default=False, description="A missing value makes a bad row.")
    shape: tuple[PositiveInt, ...] | None = Field(default=None, description="Checked on every row.")
    raw: RawType | None = Field(
        default=None, description="One little-endian bytes value, for decode_raw."
    )
    separator: Text | None = Field(default=None, description="Splits a cell into a list.")
    time: Time | None = None
    read_file: ReadFile | None = None
    clip: tuple[_Bound, _Bound] | None = Field(
        default=None, description="[least, most]; null for none."
    )
    log1p: bool = Field(default=False, description="Takes log(1 + x).")
    scale: Literal["zscore", "minmax"] | None = Field(default=None, description="Fitted on train.")
    classes: Literal["auto"] | tuple[Text, ...] | None = Field(
        default=None,
        description="Values to 0..K-1; any other is a bad row. auto: sorted, from train.",
    )
    vocabulary: Vocabulary | None = None
    hash_buckets: Annotated[int, Field(gt=0, lt=2**63)] | None = Field(
        default=None, description="As tf.strings.to_hash_bucket_fast."
    )
    boundaries: tuple[Number, ...] | None = Field(
        default=None, description="As TensorFlow's Bucketize."
    )
    take: Literal["first", "last"] | None = Field(
        default=None, description="With group: the step that gives a context feature its value."
    )

    @classmethod
    def _expand(cls, value: Any) -> Any:
        if value is None:
            return {}
        return {"type": value} if isinstance(value, str) else value

    def to_dict(self) -> dict[str, Any]:
        """Without the defaults, so that equal features have equal keys."""
        return self.model_dump(mode="json", exclude_defaults=True)

    @property
    def is_fitted(self) -> bool:
        """Whether the feature depends on what the training rows hold."""
        counted = self.vocabulary is not None and self.vocabulary.file is None
        return counted or self.classes == "auto" or self.scale is not None

    @property
    def takes_tokens(self) -> bool:
        """Whether its values are looked up or hashed."""
        return bool(self.classes or self.vocabulary or self.hash_buckets)

    @property
    def computes(self) -> bool:
        """Whether it does arithmetic on its values."""
        return bool(self.clip or self.log1p or self.scale or self.boundaries)

    def _given(self, *keys: str) -> list[str]:
        return [
            key for key in keys if (value := getattr(self, key)) is not None and value is not False
        ]

    def _refuse_together(self, first: tuple[str, ...], second: tuple[str, ...]) -> None:
        for one, other in itertools.product(self._given(*first), self._given(*second)):
            if one != other:
                raise KeyProblem(other, f"{one} and {other} do not go together")

    @pydantic.model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.model_fields_set <= {"type", "column"}:
            return self
        self._refuse_together(("column", "separator"), ("columns",))
        self._refuse_together((*_TO_IDS, "scale"), (*_TO_IDS, "scale"))
        self._refuse_together(("classes", "vocabulary", "hash_buckets"), ("log1p",))
        self._refuse_together(("read_file",), (*_TO_IDS, *_ARITHMETIC, "raw", "time"))
        self._refuse_together(("required",), ("default",))
        refused = {
            "float": ("classes", "vocabulary", "hash_buckets", "time", "read_file"),
            "int64": ("read_file",),
            "bytes": (*_ARITHMETIC, "boundaries", "time"),
            None: (),
        }[self.type]
        for key in self._given(*refused):
            raise KeyProblem(key, f"{key} does not work on {self.type} values")
        return self

    @pydantic.model_validator(mode="after")
    def _check_values(self) -> Self:
        for key in ("columns", "separator", "classes", "boundaries"):
            if getattr(self, key) in ("", ()):
                raise KeyProblem(key, "must not be empty")
        if isinstance(self.classes, tuple) and len(set(self.classes)) < len(self.classes):
            raise KeyProblem("classes", "a class is listed twice")
        if self.boundaries and any(a >= b for a, b in itertools.pairwise(self.boundaries)):
            raise KeyProblem("boundaries", "each boundary must be greater than the one before")
        least, most = self.clip or (None, None)
        if least is not None and most is not None and least > most:
            raise KeyProblem("clip", "the first bound must not be greater than the second")
        return self
