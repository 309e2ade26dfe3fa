import pytest
from pydantic import ValidationError

from deploy.export.settings import ExportSettings, parse_overrides


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"int8": True}, "--int8 needs --format onnx"),
        ({"model_name": "a=b"}, "refuses '=' in --model-name"),
        ({"model_name": " "}, "is blank"),
        ({"model_name": "a/../b"}, "between slashes"),
        ({"model_name": "n" * 256}, "at most 255"),
        ({"model_description": "100% tuned"}, "refuses '%' in --model-description"),
        ({"ml_config": ["space_type"]}, "takes KEY=VALUE"),
        ({"ml_config": ["space_type=cosine"]}, "cosinesimil"),
        ({"ml_config": ["name=mine"]}, "Use --model-name"),
        ({"ml_config": ["embedding_dimension=3"]}, "cannot set 'embedding_dimension'. It can set version"),
        ({"ml_config": ["model_max_length=513"]}, "less than or equal to 512"),
        ({"ml_config": ["normalize_result=perhaps"]}, "valid boolean"),
        ({"ml_config": ["version="]}, "at least 1 character"),
        ({"ml_config": ["all_config={"]}, "Invalid JSON"),
        ({"ml_config": ['all_config={"space_type": "l2"}']}, "space_type inside all_config"),
    ],
)
def test_what_the_server_would_refuse_is_refused_at_once(given, message):
    with pytest.raises(ValidationError, match=message):
        ExportSettings(**given)


def test_a_value_keeps_its_spaces_and_equals_signs_and_the_last_one_counts():
    overrides = parse_overrides(("query_prefix=old", "query_prefix=q = "))
    assert overrides.query_prefix == "q = "
