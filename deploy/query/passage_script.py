"""The script that cuts a hit's best passage out of its `_source`, as the hit is fetched.

The index stores where each passage lies, and never its text. So a passage holds only what the caller could
read in the document at that moment, whatever a role hides or a partial update has removed.
"""

from deploy.index.chunking import CUTTING, HEADINGS
from deploy.index.ingest_pipeline import MARKUP, VALUES

# A word stands for all that begin with its stem, unless it is short or has a digit. In scripts that have no
# spaces, each pair of characters is a word.
_WORDS = """
boolean spaced(int c) { return c < 3584 && (Character.isLetterOrDigit(c) || c == 95 || c >= 2304); }
Map terms(String search) {
  Map found = new HashMap();
  String text = search.toLowerCase(Locale.ROOT) + ' ';
  for (int at = 0, start = 0; at < text.length() && found.size() < 32; at++) {
    int c = text.charAt(at);
    if (spaced(c)) { continue; }
    String word = text.substring(start, at);
    boolean whole = word.length() < 4 || word.chars().anyMatch(one -> one <= 95);
    int stem = word.length() < 6 ? 4 : word.length() - 2;
    if (at > start) { found[whole ? word : word.substring(0, stem)] = whole; }
    if (c >= 3584 && Character.isLetter(c)) {
      found[text.substring(at, Character.isLetter(text.charAt(at + 1)) ? at + 2 : at + 1)] = false;
    }
    start = at + 1;
  }
  return found;
}
boolean has(String text, String term, boolean whole) {
  for (int at = text.indexOf(term); at >= 0; at = text.indexOf(term, at + 1)) {
    int end = at + term.length();
    if ((at == 0 || !spaced(term.charAt(0)) || !spaced(text.charAt(at - 1)))
        && (!whole || end == text.length() || !spaced(text.charAt(end)))) { return true; }
  }
  return false;
}
double[] coverage(String text, List spans, Map terms) {
  List parts = [];
  for (List span : spans) { parts.add(text.substring(span[0], span[1]).toLowerCase(Locale.ROOT)); }
  double[] shares = new double[parts.size()];
  double total = 0;
  for (String term : terms.keySet()) {
    List holders = [];
    for (int i = 0; i < parts.size(); i++) { if (has(parts[i], term, terms[term])) { holders.add(i); } }
    double weight = Math.log((parts.size() + 1.0) / Math.max(holders.size(), 1));
    for (int i : holders) { shares[i] += weight; }
    total += weight;
  }
  for (int i = 0; i < shares.length && total > 0; i++) { shares[i] /= total; }
  return shares;
}
"""

_NEARNESS = """
double similarity(List query, List vector, boolean cosine) {
  double product = 0, square = 0;
  for (int i = 0; i < query.size(); i++) {
    double value = (double) vector[i];
    product += value * (double) query[i];
    square += value * value;
  }
  return cosine && square > 0 ? product / Math.sqrt(square) : product;
}
double[] nearness(List entries, int count, Map params) {
  double[] scores = new double[count];
  if (entries.isEmpty() || params.vector.size() != entries[0].knn?.size()) { return scores; }
  double low = Double.MAX_VALUE, high = -low;
  for (int i = 0; i < count; i++) {
    scores[i] = similarity(params.vector, entries[i].knn, params.cosine);
    low = Math.min(low, scores[i]);
    high = Math.max(high, scores[i]);
  }
  for (int i = 0; i < count; i++) { scores[i] = high > low ? (scores[i] - low) / (high - low) : 0; }
  return scores;
}
"""

# A heading's anchor is the one that it names, as in `{#install}`, or else the one that GitHub would give it.
_LINKS = """
String shown(String heading) {
  int named = heading.endsWith('}') ? heading.lastIndexOf('{#') : -1;
  String name = named < 0 ? heading : heading.substring(0, named).trim();
  for (int at = name.indexOf(']('); at > 0; at = name.indexOf('](')) {
    int open = name.lastIndexOf('[', at), close = name.indexOf(')', at);
    if (open < 0 || close < 0) { break; }
    name = name.substring(0, open) + name.substring(open + 1, at) + name.substring(close + 1);
  }
  return name;
}
String slug(List names) {
  String heading = names.isEmpty() ? '' : names[-1];
  int named = heading.endsWith('}') ? heading.lastIndexOf('{#') : -1;
  if (named >= 0) { return heading.substring(named + 2, heading.length() - 1); }
  StringBuilder out = new StringBuilder();
  for (int c : shown(heading).toLowerCase(Locale.ROOT).codePoints().toArray()) {
    int kind = Character.getType(c);
    if (c == 32) { out.append('-'); }
    else if (c == 45 || c == 95 || kind >= 1 && kind <= 10) { out.appendCodePoint(c); }
  }
  return out.toString();
}
String anchor(List marks, int place) {
  String own = slug(marks[place][1]);
  int earlier = 0;
  for (int i = 0; i < place; i++) { if (slug(marks[i][1]) == own) { earlier++; } }
  return own.isEmpty() ? '' : '#' + own + (earlier == 0 ? '' : '-' + earlier);
}
"""

# The stored spans are of another text if a field is hidden or has changed. The text is then cut anew, and the
# words choose. Of the sections that a passage covers, the one with the most of the words is its own.
_CHOOSING = """
Map source = params['_source'] ?: [:];
List parts = [];
for (def field : params.fields) { parts.addAll(values(source, field, params)); }
if (parts.size() > 1 && (parts[1] + ' ').startsWith(parts[0] + ' ')) { parts.remove(0); }
String text = String.join(' ', parts), search = params.search[0].trim();
String title = params.title == null ? '' : String.join(' ', values(source, params.title, params));
List entries = [], spans = [];
for (def entry : source[params.vectors] ?: []) {
  if (entry[params.span] != null) { entries.add(entry); spans.add(entry[params.span]); }
}
if (spans.isEmpty() || spans[-1][1] != text.length()) {
  entries = [];
  spans = cuts(text, title, params.rules);
}
if (spans.isEmpty()) { return ['text': '', 'section': '', 'link': null]; }
Map terms = terms(search);
double[] near = nearness(entries, spans.size(), params), words = coverage(text, spans, terms);
double wordWeight = params.by_words || !search.contains(' ') ? 1.5 : 0.001;
int best = 0;
for (int i = 1; i < spans.size(); i++) {
  if (near[i] + wordWeight * words[i] > near[best] + wordWeight * words[best]) { best = i; }
}
int start = spans[best][0], end = spans[best][1];
List marks = headings(text, title), covered = [];
for (int i = -1; i < marks.size(); i++) {
  int from = i < 0 ? start : (int) Math.max(start, marks[i][0]);
  int to = i + 1 == marks.size() ? end : (int) Math.min(end, marks[i + 1][0]);
  if (from < to) { covered.add([from, to, i]); }
}
int place = -1;
double most = -1;
words = coverage(text, covered, terms);
for (int i = 0; i < covered.size(); i++) {
  double score = words[i] + 0.1 * (covered[i][1] - covered[i][0]) / (end - start);
  if (score > most) { most = score; place = covered[i][2]; }
}
List names = [], addresses = [];
for (String name : place < 0 ? [] : marks[place][1]) { names.add(shown(name)); }
for (def field : params.addresses) { addresses.addAll(values(source, field, params)); }
String link = addresses.isEmpty() ? null : addresses[0];
if (link != null && place >= 0 && !link.contains('#')) { link += anchor(marks, place); }
String section = String.join(params.rules.joiner, names);
return ['text': text.substring(start, end).trim(), 'section': section, 'link': link];
"""

_NO_MARKUP = "String withoutMarkup(String text, Map markup) { return text; }"


def passage_script(*, strips_markup: bool) -> str:
    """On one line, since it is printed inside a search body."""
    functions = (
        MARKUP if strips_markup else _NO_MARKUP,
        VALUES,
        HEADINGS,
        CUTTING,
        _WORDS,
        _NEARNESS,
        _LINKS,
    )
    return " ".join(line.strip() for part in (*functions, _CHOOSING) for line in part.splitlines() if line)
