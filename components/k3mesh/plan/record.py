"""The base of plan data: immutable, and carried to the phases as JSON."""

import hashlib

from pydantic import BaseModel, ConfigDict, Field, field_validator

FORMAT = 2


class Record(BaseModel):
    # A process uses few of these.
    # Many hold secrets, which a validation error would quote.
    model_config = ConfigDict(frozen=True, defer_build=True, hide_input_in_errors=True)

    def to_json(self) -> str:
        # Leaving defaults out keeps the state small, and a new optional field from causing a diff.
        return self.model_dump_json(exclude_defaults=True)


class NewerFormat(Exception):
    def __init__(self, found: int) -> None:
        super().__init__(
            f"A newer k3mesh stored this cluster in format {found}, and this one reads up to format {FORMAT}. "
            "Upgrade k3mesh."
        )


class Stored(Record):
    """A record that outlives the run, in the stack's state or on a host. Format 1 is not written out."""

    format: int = Field(default=1, exclude=True)

    @field_validator("format")
    @classmethod
    def _is_readable(cls, found: int) -> int:
        if found > FORMAT:
            # Not a ValueError, which pydantic would list among the fields that it cannot read.
            raise NewerFormat(found)
        return found


def digest(*parts: Record | str) -> str:
    text = "\0".join(part if isinstance(part, str) else part.to_json() for part in parts)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
