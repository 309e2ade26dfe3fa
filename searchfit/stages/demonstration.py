"""demo: a whole run on text that every Python has."""

import re
from pydoc_data.topics import topics

from searchfit.options import Options
from searchfit.results import Comparison, Demo
from searchfit.run_folder import RunFolder
from searchfit.settings import SearchSettings
from searchfit.stages.running import run_all
from searchfit.stages.searching import search
from searchfit_core.settings import ComputeSettings

SEARCHES = (
    "clean up when leaving a block",
    "change a variable of the enclosing function",
    "save memory in instances with fixed attributes",
)
HEADING = re.compile(r"(.+)\n[*=~-]{4,}")
SECTION_WORDS = 80


def demonstrate(folder: RunFolder, options: Options) -> Demo:
    run = run_all(reference_sections(), folder, options, None)
    before, after = (
        Options(
            [SearchSettings, ComputeSettings],
            options.values(ComputeSettings) | {"top_k": 3, "untuned": untuned},
        )
        for untuned in (True, False)
    )
    return Demo(
        run,
        [Comparison(q, search(folder, q, before, None), search(folder, q, after, None)) for q in SEARCHES],
    )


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
