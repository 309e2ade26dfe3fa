"""The logger of this package, and keeping other libraries' output from ours."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# In a notebook, its first import asks for widgets, for bars that are never shown. Many libraries import it.
with warnings.catch_warnings(action="ignore"):
    import tqdm.auto  # noqa: F401

# Under `searchfit`, so that an application which listens to that logger hears this package too.
logger = logging.getLogger("searchfit.core")
# For warnings that a corpus's summary repeats.
summarised = logger.getChild("summarised")

OUR_PACKAGES = ("searchfit", "deploy", "finetune", "sqg")
# Importing torch resets the level of "torch.onnx" itself, so the logger below it is named.
NOISY = ("transformers", "sentence_transformers", "huggingface_hub", "datasets", "torch.onnx._internal")


def quieten_libraries(handler: logging.Handler, level: int) -> None:
    """For a process of our own: show our messages at `level`, and no one else's."""
    warnings.simplefilter("ignore")
    logging.getLogger().addHandler(logging.NullHandler())
    for package in OUR_PACKAGES:
        logging.getLogger(package).setLevel(level)
        logging.getLogger(package).handlers = [handler]


@contextmanager
def quietly() -> Iterator[None]:
    """Hide the model libraries' bars and advice in a block, and then leave them as they were.

    A library that the application has asked for more than warnings still logs.
    """
    import datasets
    from huggingface_hub import utils as hub
    from transformers.utils import logging as transformers

    with ExitStack() as undo:
        hook = transformers.set_tqdm_hook(lambda _, args, kwargs: transformers.EmptyTqdm(*args, **kwargs))
        undo.callback(transformers.set_tqdm_hook, hook)
        for library in (hub, datasets):
            if not library.are_progress_bars_disabled():
                library.disable_progress_bars()
                undo.callback(library.enable_progress_bars)
        for noisy in map(logging.getLogger, NOISY):
            if noisy.level in (logging.NOTSET, logging.WARNING):
                undo.callback(noisy.setLevel, noisy.level)
                noisy.setLevel(logging.ERROR)
        yield
