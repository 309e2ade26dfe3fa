"""The export stage: a model goes in, and a checked folder that ml-commons can load comes out."""

import logging
import tempfile
from copy import deepcopy
from dataclasses import asdict, dataclass
from pathlib import Path

from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer

from deploy.export.graph import to_torchscript, tracer
from deploy.export.probes import EXACT, INT8, make_probes, verify
from deploy.export.release import CONFIG, MANIFEST, MODEL_ZIP, PROBES
from deploy.export.settings import ExportSettings, parse_overrides
from deploy.export.source import describe, prepare_source
from searchfit_core.errors import SearchfitError, first_line, import_extra
from searchfit_core.files import files_in, refuse_foreign, sha256, write_json, written_whole, zip_bytes
from searchfit_core.models.embedding import load_model, prefixes
from searchfit_core.progress import progress

logger = logging.getLogger(__name__)

# The tests trace these. Any other architecture is exported once, as a trial.
TRACEABLE = ("bert", "distilbert", "modernbert", "mpnet", "roberta", "xlm-roberta")


@dataclass(frozen=True)
class Export:
    """What was exported. `cosine` is the lowest measured between the zip's vectors and the source's."""

    folder: str
    name: str
    format: str
    int8: bool
    dimension: int
    max_length: int
    space_type: str
    size_bytes: int
    sha256: str
    cosine: float


def export_model(model: str, out: Path, settings: ExportSettings) -> Export:
    """Export a hub model or a model folder to the folder `out`, which is written whole or not at all."""
    refuse_foreign(out, _is_export, "holds something other than an export")
    require_exporter(settings)
    overrides = parse_overrides(settings.ml_config)
    source = load_model(model, "cpu")
    prepare_source(model, source, overrides)
    config = describe(model, source, settings, overrides)
    model_config = config["model_config"]
    tolerance = INT8 if settings.int8 else EXACT
    with written_whole(out) as draft, progress("Exporting", 3) as advance:
        draft.mkdir()
        model_zip = draft / MODEL_ZIP
        probes = make_probes(source)  # First, because tracing alters the model.
        advance(1)
        model_zip.write_bytes(_packed(source, settings, model_config["model_type"]))
        advance(1)
        cosine = verify(model_zip, model_config, probes, tolerance)
        size, digest = model_zip.stat().st_size, sha256(model_zip)
        config |= {"model_content_size_in_bytes": size, "model_content_hash_value": digest}
        write_json(draft / CONFIG, config)
        write_json(draft / PROBES, {**asdict(tolerance), "probes": probes})
        advance(1)
    return Export(
        folder=str(out),
        name=config["name"],
        format=settings.format,
        int8=settings.int8,
        dimension=model_config["embedding_dimension"],
        max_length=model_config["model_max_length"],
        space_type=model_config["additional_config"]["space_type"],
        size_bytes=size,
        sha256=digest,
        cosine=cosine,
    )


def require_exporter(settings: ExportSettings) -> None:
    """Raise unless the installed libraries can write this format."""
    if settings.format == "onnx":
        import_extra("deploy.export.onnx_format", "onnx")
    else:
        tracer()


def _is_export(out: Path) -> bool:
    """Whether a folder holds only an export of ours. Other tools write the same names, but no probes."""
    return {PROBES} <= set(files_in(out)) <= {MODEL_ZIP, CONFIG, PROBES, MANIFEST}


def _packed(model: SentenceTransformer, settings: ExportSettings, model_type: str) -> bytes:
    if settings.format == "onnx":
        from deploy.export.onnx_format import to_onnx

        graph = {"model.onnx": to_onnx(model, settings.int8, model_type)}
    else:
        graph = {"model.pt": to_torchscript(model)}
    return zip_bytes({**graph, "tokenizer.json": _tokenizer_json(model)})


def _tokenizer_json(model: SentenceTransformer) -> bytes:
    """tokenizer.json, with the length limit in it, since the server reads no other tokenizer file.

    The live tokenizer is saved, not the checkpoint's file, because it includes do_lower_case.
    """
    tokenizer = Tokenizer.from_str(model.tokenizer.backend_tokenizer.to_str())
    tokenizer.enable_truncation(model.max_seq_length, direction=model.tokenizer.truncation_side)
    tokenizer.no_padding()
    return tokenizer.to_str().encode()


def check_exportable(name: str, loaded: SentenceTransformer, settings: ExportSettings) -> tuple[str, str]:
    """Raise what exporting a base would raise, before it is tuned. Returns its export's prefixes."""
    require_exporter(settings)
    overrides = parse_overrides(settings.ml_config)
    model = deepcopy(loaded).cpu()
    prepare_source(name, model, overrides)
    describe(name, model, settings, overrides)
    try:
        make_probes(model)
    except (RuntimeError, IndexError, ValueError, TypeError) as error:
        raise SearchfitError(
            f"The model '{name}' cannot encode a text of {model.max_seq_length} tokens: {first_line(error)} "
            "Check max_seq_length in its sentence_bert_config.json, or choose another --base."
        ) from error
    if (kind := model[0].config.model_type) not in TRACEABLE:
        logger.info("Trying an export of %s first, because searchfit is not tested on %s models.", name, kind)
        with tempfile.TemporaryDirectory() as folder:
            export_model(name, Path(folder, "export"), settings)
    return prefixes(model)
