import pytest

from deploy.export.exporter import export_model
from deploy.export.settings import ExportSettings


@pytest.fixture(scope="session")
def exports(tiny_encoder, tmp_path_factory):
    """The tiny encoder's export folder for each of ml-commons' format names. Do not write to them."""
    home = tmp_path_factory.mktemp("exports")
    for name, format in {"TORCH_SCRIPT": "torchscript", "ONNX": "onnx"}.items():
        export_model(str(tiny_encoder), home / name, ExportSettings(format=format, model_name="My tuned_v2"))
    return {folder.name: folder for folder in home.iterdir()}
