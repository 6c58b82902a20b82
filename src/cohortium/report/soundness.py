"""A `result.json` that was cut or edited by hand gets a clear error, not half a report."""

from pydantic import BaseModel, StrictFloat, TypeAdapter, ValidationError

from cohortium.analyses.result import Result
from cohortium.errors import DataError


class _Estimate(BaseModel):
    term: str
    estimate: StrictFloat | None
    std_error: StrictFloat | None
    conf_low: StrictFloat | None
    conf_high: StrictFloat | None
    p_value: StrictFloat | None


class _Model(BaseModel):
    kind: str = ""
    formula: str = ""


class _Study(BaseModel):
    name: str = ""
    model: _Model = _Model()
    levels: dict[str, list[str]] = {}


class _Shown(BaseModel):
    study: _Study
    estimates: list[_Estimate]


def check_sound(result: Result, source: str) -> None:
    try:
        TypeAdapter(Result).validate_json(text := result.to_json(), strict=True)
        _Shown.model_validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        reason = f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"
    except ValueError:
        reason = "a number is not finite"
    else:
        return
    raise DataError(f"{source} is damaged ({reason}). Run the study's last step again.")
