"""The base of every typed record that is stored as JSON."""

from typing import Self

from pydantic import BaseModel, ConfigDict, JsonValue
from pydantic.alias_generators import to_pascal

_ACRONYMS = {"Sha256": "SHA256", "Fwhm": "FWHM", "Psnr": "PSNR"}


def _key(name: str) -> str:
    key = to_pascal(name)
    for word, acronym in _ACRONYMS.items():
        key = key.replace(word, acronym)
    return key


class Record(BaseModel):
    """Fields in snake case, stored under BIDS-style keys such as `InputSHA256`. Unknown keys are kept."""

    model_config = ConfigDict(
        alias_generator=_key,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="allow",
        frozen=True,
        defer_build=True,
    )

    def as_json(self) -> dict[str, JsonValue]:
        """The fields that were given a value, by their stored keys."""
        return self.model_dump(mode="json", exclude_unset=True)

    def updated(self, *others: "Record") -> Self:
        """A copy that also has the fields given in `others`, of which the last wins."""
        fields = self.as_json()
        for other in others:
            fields |= other.as_json()
        return self.model_validate(fields)
