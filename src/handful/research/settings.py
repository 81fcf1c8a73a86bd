"""The base of everything that a recipe can set."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from handful.errors import InputError


class Settings(BaseModel):
    """Immutable, validated values. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, values: Mapping[str, Any], source: str) -> Self:
        """Validate what a user wrote; the error names `source` and every key at fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}".removeprefix(": ")
                for fault in error.errors()
            )
            raise InputError(f"{source} cannot be used: {'; '.join(faults)}.") from None
