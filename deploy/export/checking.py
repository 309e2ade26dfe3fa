"""Whether a base model will export, found out before hours are spent on tuning it."""

import logging
import tempfile
from pathlib import Path

from deploy.export.config import describe
from deploy.export.exporter import export_model, require_exporter
from deploy.export.overrides import parse_overrides
from deploy.export.probes import make_probes
from deploy.export.settings import ExportSettings
from deploy.export.source import load_source
from searchfit_core.errors import SearchfitError, first_line
from searchfit_core.models.embedding import prefixes

logger = logging.getLogger(__name__)

# The tests trace these. Any other architecture is exported once, as a trial.
TRACEABLE = ("bert", "distilbert", "mpnet", "roberta")


def check_exportable(name: str, settings: ExportSettings) -> tuple[str, str]:
    """Raise what exporting this model would raise. Returns the prefixes that its export would have."""
    require_exporter(settings)
    overrides = parse_overrides(settings.ml_config)
    model = load_source(name, overrides)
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
