"""The keys of a model file. Each `description` completes the sentence "It must be ..." in an error."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat

from modelspec.results.comparison import MOST_DIGITS

MOST_MODELS = 200
MOST_REPLICATES = 1_000_000
MOST_VALUES = 200


class Section(BaseModel):
    """A TOML table that takes no unknown key and converts no value."""

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)


def _listed(key: str | None = None) -> BeforeValidator:
    """Accept one item in place of a list of them, and a bare name in place of a table with only `key`."""

    def expand(value: Any) -> Any:
        items = value if isinstance(value, list) else [value]
        return [{key: item} if key and isinstance(item, str) else item for item in items]

    return BeforeValidator(expand)


class Data(Section):
    """[data]: the source, and how to read it."""

    path: str | None = Field(default=None, min_length=1, description='a file name in quotes, such as "children.csv"')
    example: str | None = Field(default=None, description='the name of a built-in data set, such as "shadow"')
    missing: Annotated[list[str | int | FiniteFloat], _listed()] = Field(
        default=[], description='a list of the codes for a missing value, such as ["-99", "refused"]'
    )
    not_missing: Annotated[list[str], _listed()] = Field(
        default=[], description='a list of the texts that are real levels, such as ["NA"]'
    )
    sheet: str | None = Field(default=None, description='the name of a sheet, in quotes, such as "2024"')
    separator: str | None = Field(
        default=None, min_length=1, max_length=1, description='one character, such as ";" or "\\t"'
    )
    decimal: Literal[".", ","] | None = Field(default=None, description='"." or ","')
    encoding: str | None = Field(default=None, description='the name of an encoding, such as "cp1252"')


class Resampling(Section):
    """[bootstrap]."""

    replicates: int = Field(
        default=1000, ge=2, le=MOST_REPLICATES, description=f"a whole number from 2 to {MOST_REPLICATES}"
    )
    seed: int | None = Field(default=None, ge=0, lt=2**63, description="a whole number, 0 or more")
    reselect: bool = Field(default=False, description="true or false")


def _headings(value: Any) -> Any:
    return (
        {name: name for name in value} if isinstance(value, list) and all(isinstance(n, str) for n in value) else value
    )


class Publishing(Section):
    """[table]: the arguments of `Comparison.table`."""

    exponentiate: bool = Field(default=False, description="true or false")
    labels: dict[str, str] = Field(default={}, description='names with their labels, such as { age = "Age, years" }')
    digits: int | None = Field(
        default=None, ge=0, le=MOST_DIGITS, description=f"a whole number from 0 to {MOST_DIGITS}"
    )
    pvalues: bool = Field(default=True, description="true or false")
    caption: str | None = Field(default=None, description="text in quotes")
    terms: Annotated[list[str], _listed()] = Field(default=[], description='a list of terms, such as ["arm", "age"]')
    models: Annotated[dict[str, str], BeforeValidator(_headings)] = Field(
        default={}, description='a list of models, or their names with headings, such as { cc = "Complete cases" }'
    )
    intervals: Literal["wald", "bootstrap"] = Field(default="wald", description='"wald" or "bootstrap"')


_Kind = Annotated[
    Literal["difference", "ratio", "odds_ratio"], Field(description='"difference", "ratio" or "odds_ratio"')
]


class EffectEntry(Section):
    """One item of `effects`."""

    column: str = Field(description="the name of a column, in quotes")
    kind: _Kind = "difference"
    values: list[bool | int | FiniteFloat | str] | None = Field(
        default=None, min_length=2, max_length=2, description="the two values to compare, such as [30, 40]"
    )
    by: str | None = Field(default=None, description="the name of a column, in quotes")


class SensitivityEntry(Section):
    """One item of `sensitivity`."""

    term: str | None = Field(default=None, description="the name of a coefficient, in quotes")
    mean: bool = Field(default=False, description="true or false")
    effect: str | None = Field(default=None, description="the name of a column, in quotes")
    contrast: list[bool | int | FiniteFloat | str] | None = Field(
        default=None, min_length=2, max_length=2, description="the two values to compare, such as [30, 40]"
    )
    null: FiniteFloat | None = Field(default=None, description="a number")
    kind: _Kind = "difference"
    values: list[FiniteFloat] | None = Field(
        default=None,
        min_length=2,
        max_length=MOST_VALUES,
        description=f"2 to {MOST_VALUES} numbers, such as [-1, 0, 1]",
    )


class TippingEntry(Section):
    """One item of `tipping`."""

    term: str = Field(description="the name of a coefficient or term, in quotes")
    by: str | None = Field(default=None, description="the name of a column, in quotes")
    shifts: list[FiniteFloat] | dict[str, list[FiniteFloat]] | None = Field(
        default=None, description="numbers, or numbers for each level, such as { drug = [0, 2], placebo = [-2, 0] }"
    )


class Content(Section):
    """The whole file."""

    title: str | None = Field(default=None, description="text in quotes")
    base: str | None = Field(default=None, description='a formula in quotes, such as "y ~ age + treatment"')
    reference: str | None = Field(default=None, description="the name of a model, in quotes")
    level: float = Field(default=0.95, gt=0, lt=1, description="a number between 0 and 1, such as 0.95")
    vcov: Literal["robust", "model", "jackknife", "replicates"] | None = Field(
        default=None, description='"robust", "model", "jackknife" or "replicates"'
    )
    imputation: str | None = Field(default=None, description='the column that numbers the imputations, such as ".imp"')
    mean: bool = Field(default=False, description="true or false")
    effects: Annotated[list[EffectEntry], _listed("column")] = Field(
        default=[], description='a list of columns, such as ["age", { column = "treatment", kind = "ratio" }]'
    )
    quantiles: Annotated[list[Annotated[float, Field(gt=0, lt=1)]], _listed()] = Field(
        default=[], max_length=MOST_VALUES, description="a list of numbers between 0 and 1, such as [0.25, 0.5]"
    )
    adjusted_means: Annotated[list[str], _listed()] = Field(
        default=[], description='a list of columns, such as ["arm"]'
    )
    by: str | None = Field(default=None, description="the name of a column, in quotes")
    tests: Annotated[list[str], _listed()] = Field(default=[], description='a list such as ["region", "age = 0.5"]')
    confidence_sets: Annotated[list[str], _listed()] = Field(
        default=[], description='a list of coefficients, such as ["age"]'
    )
    tipping: Annotated[list[TippingEntry], _listed("term")] = Field(
        default=[], description='a list of terms, such as ["arm", { term = "arm", by = "arm" }]'
    )
    sensitivity: Annotated[list[SensitivityEntry], _listed("term")] = Field(
        default=[], description='a list of coefficients, such as ["age", { term = "treatment", values = [-1, 0, 1] }]'
    )
    profiles: Annotated[list[str], _listed()] = Field(default=[], description='a list of coefficients, such as ["age"]')
    data: Data = Field(default=Data(), description='a section: [data], and under it path = "children.csv"')
    bootstrap: Resampling | None = Field(
        default=None, description="a section: [bootstrap], and under it replicates = 1000"
    )
    table: Publishing | None = Field(default=None, description="a section: [table], and under it exponentiate = true")
    models: dict[str, str] = Field(
        min_length=1,
        max_length=MOST_MODELS,
        description=f'a section [models] with 1 to {MOST_MODELS} lines such as naive = "y ~ age"',
    )


SECTIONS: dict[str | None, type[Section]] = {
    None: Content,
    "data": Data,
    "bootstrap": Resampling,
    "table": Publishing,
    "effects": EffectEntry,
    "sensitivity": SensitivityEntry,
    "tipping": TippingEntry,
}
