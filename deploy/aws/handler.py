"""The endpoint's inference script: a JSON list of strings in, a JSON list of vectors out.

It runs in AWS's Hugging Face container, whose toolkit calls these two functions by name and answers
400 with the message of any exception. ml-commons' default embedding connector speaks this format.
"""

import json
from pathlib import Path

from deploy.export.served import ServedModel

# Not imported from deploy.export.release, which needs packages that the container lacks.
MODEL_ZIP = "model.zip"


def model_fn(model_dir: str) -> ServedModel:
    return ServedModel(Path(model_dir, MODEL_ZIP))


def transform_fn(model: ServedModel, body: str | bytes, content_type: str, accept: str) -> str:
    texts = json.loads(body)
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise ValueError('The request must be a JSON list of strings, such as ["first text", "second text"].')
    return json.dumps(model.embed(texts).tolist())
