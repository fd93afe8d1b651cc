"""The base of plan data: immutable, and carried to the phases as JSON."""

import hashlib

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    # Each phase is a process of its own, and uses few of these.
    # Many hold secrets, which a validation error would quote.
    model_config = ConfigDict(frozen=True, defer_build=True, hide_input_in_errors=True)

    def to_json(self) -> str:
        # Leaving defaults out keeps the state small, and a new optional field from causing a diff.
        return self.model_dump_json(exclude_defaults=True)


def digest(*parts: Record | str) -> str:
    text = "\0".join(part if isinstance(part, str) else part.to_json() for part in parts)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
