"""What a user may choose about an export, held to what ml-commons accepts.

The checks run inside settings validation, so they raise ValueError.
"""

import re
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, Json, ValidationError, model_validator

from searchfit_core.settings import Settings

# ml-commons cuts every text at this many tokens, whatever the config says.
SERVER_MAX_TOKENS = 512
# From 3.1, ml-commons refuses these characters in names and descriptions.
REFUSED_CHARACTER = re.compile(r"""[^\w\s.,!?():@\-/'"]""")

SET_ELSEWHERE = {
    "name": "--model-name",
    "description": "--model-description",
    "model_format": "--format",
}

SpaceType = Literal["cosinesimil", "innerproduct", "l2"]


class ExportSettings(Settings):
    """How a model is packed for ml-commons."""

    format: Literal["torchscript", "onnx"] = "torchscript"
    """Format of the exported model; onnx needs the 'onnx' extra."""
    int8: bool = False
    """With --format onnx, quantise the encoder to 8 bits: faster on a CPU, at some cost in quality."""
    model_name: str | None = Field(None, max_length=255)
    """The model's name in OpenSearch; by default, the name of its folder or on the hub."""
    model_description: str = "Exported by searchfit"
    """The model's description in OpenSearch."""
    ml_config: tuple[str, ...] = ()
    """KEY=VALUE to set in ml-commons_model_config.json, such as space_type=l2; repeatable."""

    @model_validator(mode="after")
    def _server_accepts(self) -> Self:
        if self.int8 and self.format != "onnx":
            raise ValueError("--int8 needs --format onnx")
        if self.model_name is not None:
            check_name(self.model_name)
        check_label(self.model_description, "--model-description")
        parse_overrides(self.ml_config)
        return self


class Overrides(BaseModel):
    """The fields of the ml-commons config that --ml-config may set. The rest state facts about the zip."""

    model_config = ConfigDict(frozen=True, extra="forbid", protected_namespaces=())

    version: str = Field("1", min_length=1)
    model_group_id: str | None = Field(None, min_length=1)
    model_type: str | None = Field(None, min_length=1)
    space_type: SpaceType | None = None
    normalize_result: bool | None = None
    model_max_length: int | None = Field(None, ge=8, le=SERVER_MAX_TOKENS)
    query_prefix: str | None = None
    passage_prefix: str | None = None
    all_config: Json[dict[str, Any]] | None = None


def parse_overrides(items: tuple[str, ...]) -> Overrides:
    """Read KEY=VALUE items; of two with the same key, the later counts."""
    try:
        overrides = Overrides.model_validate(dict(map(_split, items)))
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(f"--ml-config {fault['loc'][0]}={fault['input']}: {fault['msg']}") from None
    if "space_type" in (overrides.all_config or {}):
        raise ValueError("ml-commons refuses space_type inside all_config. Use --ml-config space_type=VALUE")
    return overrides


def _split(item: str) -> tuple[str, str]:
    key, equals, value = item.partition("=")
    if not equals:
        raise ValueError(f"--ml-config takes KEY=VALUE, not '{item}'")
    if key in SET_ELSEWHERE:
        raise ValueError(f"--ml-config cannot set '{key}'. Use {SET_ELSEWHERE[key]}")
    if key not in Overrides.model_fields:
        raise ValueError(f"--ml-config cannot set '{key}'. It can set {', '.join(Overrides.model_fields)}")
    return key, value


def check_label(text: str, flag: str) -> None:
    if refused := REFUSED_CHARACTER.search(text):
        raise ValueError(
            f"ml-commons refuses '{refused.group()}' in {flag}. "
            "Use letters, digits, spaces and . , ! ? ( ) : @ - _ / ' \""
        )


def check_name(name: str) -> None:
    """The name also becomes a path on each node, which must stay inside the model cache."""
    check_label(name, "--model-name")
    if any(part.strip() in ("", ".", "..") for part in name.split("/")):
        raise ValueError(f"--model-name '{name}' is blank, or has a blank, '.' or '..' part between slashes")
