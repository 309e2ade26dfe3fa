import pytest

from sqg.generators.prompts import queries_in

BOTH = ["how do tides work", "what is a keel?"]


@pytest.mark.parametrize(
    "reply",
    [
        "how do tides work\n\nwhat is a keel?\n",
        "Sure! Here are two queries:\n\n1. how do tides work\n2) what is a keel?\n\nI hope this helps!",
        "Here are two queries.\nhow do tides work\nwhat is a keel?\nLet me know if you need more.",
        'Gern, bitte sehr.\n- "how do tides work"\n* **what is a keel?**\nViel Erfolg damit',
        "Question 1: how do tides work\nAnswer: by the moon\nQuery: what is a keel?",
        "<think>\n1. The user wants queries.\n</think>\nhow do tides work\nwhat is a keel?",
        "The user wants queries.\n1. first idea\n</think>\n\nhow do tides work\nwhat is a keel?",
        "<thought>- first idea</thought>how do tides work\nwhat is a keel?",
        "<reasoning>1. first</reasoning><reasoning> idea</reasoning>how do tides work\nwhat is a keel?",
        "[THINK]first idea[/THINK]how do tides work\nwhat is a keel?",
        '```json\n["how do tides work",\n "what is a keel?"]\n```',
        '{"queries": ["how do tides work", "what is a keel?"]}',
    ],
)
def test_only_the_queries_survive(reply):
    assert queries_in(reply) == BOTH


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "Here are some queries:",
        "I’m sorry, but I can't help with that.\nPlease ask about something else.",
        "I cannot generate queries about this content.",
        "As an AI, I have no opinion.",
        "<think>Still thinking when the tokens ran",
        "<reasoning>One block</reasoning><reasoning>and the next was cut",
        "All of it was reasoning\n</think>",
    ],
)
def test_refusals_and_empty_replies_give_nothing(reply):
    assert queries_in(reply) == []


@pytest.mark.parametrize(
    "query",
    [
        "I can't log in to my account",
        "3.5 mm jack adapter",
        "2020 census results",
        "great barrier reef bleaching",
        'what does x["key"] return',
        "what does __init__ or **kwargs do",
        "#include guard in C",
    ],
)
def test_queries_that_look_like_chatter_stay(query):
    assert queries_in(query) == [query]
