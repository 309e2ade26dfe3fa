import pytest

from sqg.generation.models import warn_of_language
from sqg.generators.settings import GenerateSettings


@pytest.mark.parametrize(
    ("language", "changes", "warned"),
    [
        ("en", {}, []),
        (
            "de",
            {"generator": "google/flan-t5-small"},
            ["generator google/flan-t5-small was not", "toxicity model unitary/toxic-bert was not"],
        ),
        ("fr", {"generator": "text", "toxicity_model": "multilingual"}, []),
        ("de", {"generator": "mine", "toxicity_filter": False}, ["generator mine may not know"]),
    ],
)
def test_models_that_do_not_know_the_language_are_named(caplog, language, changes, warned):
    warn_of_language(language, GenerateSettings(**changes))
    assert len(caplog.messages) == len(warned)
    assert all(part in message for part, message in zip(warned, caplog.messages, strict=True))
