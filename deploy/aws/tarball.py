"""The model.tar.gz that SageMaker unpacks: the exported zip, unchanged, and the code that runs it."""

import io
import tarfile
from pathlib import Path

from deploy.export import layout

# What the handler imports. The container has torch, NumPy and tokenizers.
CARRIED = ("__init__.py", "export/__init__.py", "export/layout.py", "export/served.py")
ONNX_REQUIREMENTS = b"onnxruntime==1.20.1\n"


def code_files(model_format: str) -> dict[str, bytes]:
    """The package's `code` folder, which the container puts on the import path."""
    package = Path(__file__).parents[1]
    code = {f"code/deploy/{name}": package.joinpath(name).read_bytes() for name in CARRIED}
    code["code/inference.py"] = package.joinpath("aws/handler.py").read_bytes()
    if model_format == "ONNX":
        code["code/requirements.txt"] = ONNX_REQUIREMENTS
    return code


def write_package(export_dir: Path, model_format: str, target: Path) -> None:
    # Weights hardly shrink, so the fastest level loses little.
    with tarfile.open(target, "w:gz", compresslevel=1, dereference=True) as package:
        package.add(export_dir / layout.MODEL_ZIP, layout.MODEL_ZIP, filter=_readable)
        for name, content in code_files(model_format).items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            package.addfile(entry, io.BytesIO(content))


def _readable(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """The local owner and umask mean nothing in the container."""
    bare = tarfile.TarInfo(entry.name)
    bare.size = entry.size
    return bare
