"""Finding the queries in a chat model's reply."""

import json
import re

from searchfit_core.corpus.words import words

TAGS = "think|thinking|thought|reasoning"
# Some chat templates open the reasoning in the prompt, so that a reply only closes it.
END_OF_REASONING = re.compile(rf"</(?:{TAGS})>|\[/THINK\]|<\|channel\|>final<\|message\|>")
UNFINISHED_REASONING = re.compile(rf"(?:<(?:{TAGS})>|\[THINK\]|<\|channel\|>analysis).*", re.S)
# A line of several sentences, or one in which the model talks to itself.
MUSING = re.compile(
    r"""[a-z]{2}[.!?]\ (?-i:[A-Z])|。\w|\bthe\ user\ (?:wants|asks|is\ asking|needs)
      | ^\W*(?:ok|okay|alright|hmm|wait|so|first),
      | ^\W*(?:let\ me|let's|thinking|(?:i|we)\ (?:need|should|must|have\ to))\b""",
    re.I | re.M | re.X,
)
BOLD = re.compile(r"\*\*(.+?)\*\*")
LIST_MARK = re.compile(r"^(?:[-*•–]\s+|\(?\d{1,3}[.):]\s+|\d{1,3}[、．]\s*)")
LABEL = re.compile(r"^(?:search )?(?:query|question|q|frage)\s*\d*\s*[:：]\s*", re.I)
NOT_A_QUERY = re.compile(
    r"""^(?:
        \#+\ |```|(?:answer|a|note|text|explanation)\s*\d*:
      | (?:sure|certainly|of\ course|okay|ok|absolutely|great)(?:[,.!]|$)
      | here(?:\ is|\ are|'s|\ you\ go)\b | below\ (?:is|are)\b
      | (?:these|the\ above|the\ following)\ (?:search\ )?(?:queries|questions)\b
      | (?:i\ )?hope\ (?:this|these|that)\b | let\ me\ know\b | feel\ free\b
      | (?:would|do)\ you\ (?:like|want|need)\ (?:me|more|any)\b | is\ there\ anything\ else\b
    )""",
    re.I | re.X,
)
# "I can't log in" is a query, so a refusal must apologise or name what it will not do.
REFUSAL = re.compile(
    r"""^(?:
        (?:i'm\ |i\ am\ )?(?:so\ )?sorry\b | i\ apologi[sz]e\b | as\ an\ ai\b | as\ a\ language\ model\b
      | (?:unfortunately,?\ )?
        i(?:\ cannot|\ can't|\ can\ not|\ won't|\ will\ not|(?:'m|\ am)\ (?:unable|not\ able)\ to)
        \ (?:help|assist|comply|fulfil|do\ that
           | (?:write|create|provide|generate|answer)\b.*\b(?:quer|question|content|information|request))
    )""",
    re.I | re.X,
)
LONGEST_QUERY = 40


def queries_in(reply: str) -> list[str]:
    """The queries alone: no reasoning, preamble, numbering, sign-off or refusal."""
    answer = UNFINISHED_REASONING.sub("", END_OF_REASONING.split(reply)[-1])
    lines = _lines(answer.replace("’", "'"))
    listed = [line for line in lines if LIST_MARK.match(line)]
    if lines and not listed and REFUSAL.match(lines[0]):
        return []
    # Where there is a list, whatever stands outside it is chatter, in any language.
    cleaned = [_bare(line) for line in listed or lines]
    return [line for line in cleaned if _is_query(line)]


def may_be_reasoning(reply: str) -> bool:
    """Whether a reply that was cut short, and has no tag, reads as thought rather than as a list."""
    return bool(MUSING.search(reply))


def _lines(reply: str) -> list[str]:
    """The non-blank lines, or the items if the reply is a JSON list."""
    try:
        lines = [str(item) for item in json.loads(reply[reply.index("[") : reply.rindex("]") + 1])]
    except ValueError:
        lines = []
    if not lines or not re.search(r'^\s*\[\s*"|"\s*:\s*\[\s*"', reply, re.M):
        lines = reply.splitlines()
    return [" ".join(BOLD.sub(r"\1", line).split()) for line in lines if line.strip()]


def _bare(line: str) -> str:
    line = LABEL.sub("", LIST_MARK.sub("", line))
    quoted = re.fullmatch(r"[\"“„«'`*]([^\"“”]+)[\"”“»'`*],?", line)
    return quoted[1].strip() if quoted else line


def _is_query(line: str) -> bool:
    chatter = line.endswith((":", "：")) or NOT_A_QUERY.match(line) or REFUSAL.match(line)
    return not chatter and 0 < len(words(line)) <= LONGEST_QUERY
