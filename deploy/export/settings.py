"""What a user may choose about an export."""

from typing import Literal, Self

from pydantic import Field, model_validator

from deploy.export.overrides import check_label, check_name, parse_overrides
from searchfit_core.settings import Settings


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
