"""How the cluster cuts a document that comes without vectors, such as one that the application writes.

No processor has the model's tokenizer, so a script counts tokens from above, by the kind of each character.
A run from before passages fitted the model keeps its windows of words, which `text_chunking` cuts.
"""

import re
import zipfile
from bisect import bisect_left
from dataclasses import replace
from typing import Any

from tokenizers import Tokenizer

from deploy.index.plan import SPAN, Reader, SearchPlan
from deploy.upload.package import Package
from searchfit_core.corpus.passages import LONGEST_REPEATED_TITLE, Cut, Windows
from searchfit_core.corpus.splitter import RESERVED_TOKENS, TRAIL, Splitter
from searchfit_core.corpus.tokenizer import MOST_TOKENS, TOKENIZER, load_tokenizer, parse_tokenizer
from searchfit_core.errors import SearchfitError

SPAN_MAPPING = {SPAN: {"type": "integer", "index": False, "doc_values": False}}
# A tokenizer that lacks these, or takes them apart, spends several tokens on each.
RARE_CHARACTERS = "한똠뷁龘ሐක"
_WIDE = re.compile("[\U00010000-\U0010ffff]")

# `sections` in Painless: for each of Markdown's headings, where it starts and the headings down to its own.
HEADINGS = """
int repeats(String line) {
  int count = 1;
  while (count < line.length() && count < 200 && line.charAt(count) == line.charAt(0)) { count++; }
  return count;
}
List trailTo(Map above, int level, String name) {
  above.keySet().removeIf(depth -> depth >= level);
  int end = name.length();
  while (end > 0 && name.charAt(end - 1) == 35) { end--; }
  above[level] = end == 0 || name.charAt(end - 1) == 32 ? name.substring(0, end).trim() : name;
  List names = new ArrayList(above.values());
  names.removeIf(one -> one.isEmpty() || one.length() > 300);
  return names;
}
List headings(String text, String title) {
  List found = [];
  Map above = new TreeMap();
  String fence = null, paragraph = null;
  boolean blank = true;
  int at = !title.isEmpty() && text.startsWith(title + ' ') ? title.length() + 1 : 0, before = at;
  for (int lines = 0; at < text.length() && lines < 200000; lines++) {
    int end = text.indexOf((String) (char) 10, at);
    if (end < 0) { end = text.length(); }
    String line = text.substring(at, end).trim(), opened = null;
    int first = line.isEmpty() ? 0 : (int) line.charAt(0), count = first == 0 ? 0 : repeats(line);
    boolean only = count == line.length(), indented = text.startsWith('    ', at) || text.charAt(at) == 9;
    if (fence != null) {
      if (only && line.startsWith(fence)) { fence = null; }
    } else if (count >= 3 && (first == 126 || first == 96 && line.indexOf('`', count) < 0)) {
      fence = line.substring(0, count);
    } else if (!indented && first == 35 && count <= 6 && (only || line.charAt(count) <= 32)) {
      found.add([at, trailTo(above, count, line.substring(count).trim())]);
      first = 0;
    } else if (!indented && only && paragraph != null && (first == 61 || first == 45)) {
      found.add([before, trailTo(above, first == 61 ? 1 : 2, paragraph)]);
      first = 0;
    } else if (blank && !indented && first != 0 && '-*+><'.indexOf(line.substring(0, 1)) < 0) {
      opened = line;
    }
    paragraph = opened;
    blank = first == 0;
    before = at;
    at = end + 1;
  }
  return found;
}
"""

# Costs are in quarters of a token. A word's first three letters are one token, and each further one is half.
# It costs more with a digit or an inner capital, as in a hash, and for j, k, q and v to z, which abound in
# languages that a tokenizer knows less well. Any other character is at least a token.
CUTTING = """
int[] reach(String text, int start, int quarters, int words, boolean bytewise) {
  int at = start, spent = 0, run = 0;
  boolean odd = false;
  for (; at < text.length(); at++) {
    int c = text.charAt(at), last = at > start ? (int) text.charAt(at - 1) : 32, cost = 4;
    if (c >= 56320 && c < 57344 && last >= 55296 && last < 56320) { continue; }
    if (c > 32 && (last <= 32 || c >= 11904 && c < 40960) && --words < 0) { break; }
    if (c < (bytewise ? 128 : 2048) && Character.isLetterOrDigit(c)) {
      odd = run > 0 && (odd || Character.isUpperCase(c)) || Character.isDigit(c);
      cost = run == 0 || Character.isDigit(c) ? 4 : odd ? 3 : run < 3 && c < 128 ? 0 : 2;
      if (run++ > 0 && !odd && (c == 106 || c == 107 || c == 113 || c >= 118 && c <= 122)) { cost += 3; }
    } else {
      int next = at + 1 < text.length() ? (int) text.charAt(at + 1) : 0;
      if (c == 32 && last > 32 && next > 32 && next < (bytewise ? 128 : 2048)) { cost = 0; }
      else if (c >= 128 && bytewise) { cost = c < 2048 ? 8 : c >= 55296 && c < 56320 ? 16 : 12; }
      run = 0;
    }
    if (spent + cost > quarters && at > start) { break; }
    spent += cost;
  }
  return new int[] {at, spent};
}
String trail(String title, List names, Map rules) {
  for (int outer = 0; outer <= names.size(); outer++) {
    List parts = title.isEmpty() ? [] : [title];
    parts.addAll(names.subList(outer, names.size()));
    String joined = String.join(rules.joiner, parts);
    if (reach(joined, 0, rules.tokens, 9999, rules.bytewise)[0] == joined.length()) { return joined; }
  }
  return '';
}
int boundary(String text, int least, int most) {
  String window = text.substring(least, most), line = (String) (char) 10;
  for (String gap : [line + line, line, '. ', ' ']) {
    int at = window.lastIndexOf(gap);
    if (at >= 0) { return least + at + gap.length(); }
  }
  return most;
}
int wordStart(String text, int from, int end) {
  for (int at = from; at < end; at++) { if (text.charAt(at - 1) <= 32) { return at; } }
  return from < end && text.charAt(from) / 1024 == 55 ? from + 1 : from;
}
List cuts(String text, String title, Map rules) {
  List found = [], marks = null;
  int start = 0, covered = 0, next = 0;
  while (covered < text.length()) {
    while (marks != null && next < marks.size() && marks[next][0] <= start) { next++; }
    String before = start == 0 ? '' : trail(title, next == 0 ? [] : marks[next - 1][1], rules);
    int room = 4 * rules.tokens - reach(before, 0, 9999, 9999, rules.bytewise)[1];
    int end = reach(text, start, room, rules.words, rules.bytewise)[0], heading = -1;
    if (end <= covered) { start = covered; continue; }
    if (end < text.length()) {
      if (marks == null) { marks = headings(text, title); }
      for (int i = next; i < marks.size() && marks[i][0] <= end && heading < 0; i++) {
        if (marks[i][0] > covered + (end - start) / 8) { heading = marks[i][0]; }
      }
      end = heading >= 0 ? heading : boundary(text, (int) Math.max(covered, (start + end) / 2), end);
    }
    if (text.substring(start, end).chars().anyMatch(c -> c > 32 && !Character.isWhitespace(c))) {
      found.add([start, end, before]);
    }
    covered = end;
    start = heading >= 0 ? end : wordStart(text, end - (int) ((end - start) * rules.overlap), end);
  }
  return found;
}
"""

# The spans wait as text, because some versions of `text_embedding` reverse lists.
CUT = (
    HEADINGS
    + CUTTING
    + """
String text = ctx.searchfit_text ?: '';
List passages = [], spans = [];
if (text.codePoints().anyMatch(c -> Character.isLetterOrDigit(c)
    || Character.getType(c) == Character.OTHER_SYMBOL || Character.getType(c) == Character.LETTER_NUMBER)) {
  for (List cut : cuts(text, ctx.searchfit_title ?: '', params)) {
    passages.add((cut[2].isEmpty() ? '' : cut[2] + ' ') + text.substring(cut[0], cut[1]));
    spans.add(cut[0] + ' ' + cut[1]);
  }
}
ctx.searchfit_passages = passages;
ctx.searchfit_spans = String.join(' ', spans);
"""
)

REPEAT_TITLE = """
String title = ctx.searchfit_title;
if (title != null && !title.isEmpty() && title.length() <= params.longest) {
  List passages = ctx.searchfit_passages;
  for (int i = 1; i < passages.size(); i++) { passages[i] = title + ' ' + passages[i]; }
}
"""


def chunking_processors(plan: SearchPlan) -> list[dict[str, Any]]:
    """From `searchfit_text` and `searchfit_title` to `searchfit_passages`."""
    if plan.reader:
        return [{"script": {"source": CUT, "params": cutting_rules(plan)}}]
    window = {
        "token_limit": plan.passage_tokens,
        "overlap_rate": plan.passage_overlap,
        "tokenizer": "standard",
        "max_chunk_limit": -1,
    }
    chunking = {
        "algorithm": {"fixed_token_length": window},
        "field_map": {"searchfit_text": "searchfit_passages"},
    }
    titling = {"source": REPEAT_TITLE, "params": {"longest": LONGEST_REPEATED_TITLE}}
    return [{"text_chunking": chunking}, *([{"script": titling}] if plan.repeated_title else [])]


def cutting_rules(plan: SearchPlan) -> dict[str, Any]:
    """The `rules` of the script's `cuts`."""
    reader = plan.reader or Reader(MOST_TOKENS, bytewise=False)
    return {
        "tokens": max(reader.tokens - RESERVED_TOKENS, reader.tokens // 2),
        "bytewise": reader.bytewise,
        "words": plan.passage_tokens,
        "overlap": plan.passage_overlap,
        "joiner": TRAIL,
    }


def with_reader(plan: SearchPlan, package: Package) -> SearchPlan:
    """The plan with what the cluster must know of the export's tokenizer, if its passages fit a model."""
    if not plan.model_tokens:
        return plan
    tokens = package.config["model_config"].get("model_max_length") or MOST_TOKENS
    cosine = package.space_type == "cosinesimil"
    reader = Reader(tokens, is_bytewise(_exported_tokenizer(package)), package.prefixed, cosine)
    return replace(plan, reader=reader, model_tokens=plan.model_tokens if plan.tokenizer else tokens)


def is_bytewise(tokenizer: Tokenizer) -> bool:
    """Whether a character can take as many tokens as it has bytes. Any may follow a token for a space."""
    return any(len(tokenizer.encode(one, add_special_tokens=False)) > 2 for one in RARE_CHARACTERS)


def splitter_for(plan: SearchPlan, package: Package) -> Splitter | Windows:
    """What cuts a document as the run did.

    The run's tokenizer is the export's, unless `train` was given another base than `generate`.
    """
    if not plan.model_tokens:
        return Windows(plan.passage_tokens, plan.passage_overlap)
    try:
        tokenizer = load_tokenizer(plan.tokenizer, download=False) if plan.tokenizer else None
    except SearchfitError:
        tokenizer = None
    tokenizer = tokenizer or _exported_tokenizer(package)
    return Splitter(tokenizer, plan.model_tokens, plan.passage_tokens, plan.passage_overlap)


def spans_of(text: str, cuts: list[Cut]) -> list[list[int]]:
    """Where passages start and end as the cluster counts, in which a character beyond U+FFFF is two."""
    wide = [] if text.isascii() else [found.start() for found in _WIDE.finditer(text)]
    return [[place + bisect_left(wide, place) for place in (cut.start, cut.end)] for cut in cuts]


def _exported_tokenizer(package: Package) -> Tokenizer:
    with zipfile.ZipFile(package.zip) as archive:
        return parse_tokenizer(archive.read(TOKENIZER).decode())
