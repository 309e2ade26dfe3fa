"""The logger of this package, and logging for the command line and its workers."""

import logging
import os
import warnings

# Under `searchfit`, so that an application which listens to that logger hears this package too.
logger = logging.getLogger("searchfit.core")
# For warnings that a corpus's summary repeats.
summarised = logger.getChild("summarised")

OUR_PACKAGES = ("searchfit", "deploy", "finetune", "sqg")
QUIET = {
    "TRANSFORMERS_VERBOSITY": "error",
    "HF_HUB_VERBOSITY": "error",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "TORCH_CPP_LOG_LEVEL": "ERROR",
}


def quieten_libraries(handler: logging.Handler, level: int) -> None:
    """Show our messages at `level`, and no one else's. Call it before the libraries are imported."""
    for name, value in QUIET.items():
        os.environ.setdefault(name, value)
    warnings.simplefilter("ignore")
    logging.getLogger().addHandler(logging.NullHandler())
    for package in OUR_PACKAGES:
        logging.getLogger(package).setLevel(level)
        logging.getLogger(package).handlers = [handler]
