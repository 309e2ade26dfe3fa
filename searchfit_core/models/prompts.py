"""Which of a model's named prompts go before queries, and which before documents."""

import re

from sentence_transformers import SentenceTransformer

# The E5 family needs these prefixes, and its checkpoints do not record them.
E5_NAME = re.compile(r"(^|[/\\])(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?/?$")
E5_PROMPTS = {"query": "query: ", "document": "passage: "}
SIDES = {"query": "query|question", "document": "document|passage|corpus|doc"}
# Models with prompts for several tasks mark those for search so: search_query, Retrieval-document.
FOR_SEARCH = "(web_)?search|retrieval|s2p"


def settle_prompts(model: SentenceTransformer, name: str) -> None:
    """File the two prefixes under `query` and `document`, the only names that the library goes by."""
    given = {key: text for key, text in model.prompts.items() if text}
    if not given and E5_NAME.search(name):
        given = E5_PROMPTS
    default = given.get(model.default_prompt_name, "")
    found = {side: _prompt(given, names) for side, names in SIDES.items()}
    # A default prompt that is one side's own is not meant for the other.
    shared = "" if default in found.values() else default
    model.prompts = model.prompts | {side: text or shared for side, text in found.items()}


def _prompt(prompts: dict[str, str], names: str) -> str:
    patterns = [*names.split("|"), rf"({FOR_SEARCH})[-_. ]?({names})"]
    matches = (
        text for pattern in patterns for key, text in prompts.items() if re.fullmatch(pattern, key, re.I)
    )
    return next(matches, "")
