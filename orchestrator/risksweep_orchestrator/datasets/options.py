"""What `data` may say about how a table is read. These are no settings: none becomes a column."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from risksweep_orchestrator.errors import SpecError, shown

Names = Annotated[tuple[str, ...], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    target: str | None = None
    task: Literal["regression", "classification"] | None = None
    group: str | None = None
    time: str | None = None
    drop: Names = ()
    categorical: Names = ()
    missing: Names = ()
    decimal: Literal[".", ","] | None = None
    delimiter: str | None = None
    encoding: str | None = None
    header: bool = True
    sheet: str | None = None
    time_format: str | None = None

    @classmethod
    def of(cls, given: dict[str, Any]) -> Options:
        try:
            return cls(
                **{key: given[key] for key in cls.model_fields if given.get(key) is not None}
            )
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{first['msg'].replace('Input should', 'must')}, not {shown(first['input'])}"
            raise SpecError(f"data.{first['loc'][0]}", problem) from None
