"""The demo's corpus, which every Python has, and its queries."""

import re
from pydoc_data.topics import topics

SEARCHES = (
    "clean up when leaving a block",
    "change a variable of the enclosing function",
    "save memory in instances with fixed attributes",
)
HEADING = re.compile(r"(.+)\n[*=~-]{4,}")
SECTION_WORDS = 80


def reference_sections() -> list[dict[str, str]]:
    """The language reference in pieces of a few paragraphs, each under its heading, without repeats."""
    sections: dict[str, dict[str, str]] = {}
    for topic, text in topics.items():
        title, words = topic, []
        for paragraph in [*text.strip().split("\n\n"), ""]:
            heading = HEADING.fullmatch(paragraph.strip())
            words += [] if heading else paragraph.split()
            if words and (heading or not paragraph or len(words) >= SECTION_WORDS):
                body, words = " ".join(words), []
                sections.setdefault(body, {"id": f"{topic}-{len(sections)}", "title": title, "text": body})
            title = heading[1] if heading else title
    return list(sections.values())
