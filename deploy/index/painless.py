"""The scripts of the ingest pipeline. Field names reach them as parameters, never as code."""

# `strip_markup` in Painless. A function may loop only a million times, so the text is scanned in stretches.
_MARKUP = """
boolean letter(int c) { return (c >= 65 && c <= 90) || (c >= 97 && c <= 122); }
boolean digit(int c) { return c >= 48 && c <= 57; }
int wordEnd(String text, int at) {
  int limit = (int) Math.min(text.length(), at + 100);
  while (at < limit && (letter(text.charAt(at)) || digit(text.charAt(at)))) { at++; }
  return at;
}
void emit(StringBuilder out, int c) {
  if (c > 32 && c != 160) { out.appendCodePoint(c); }
  else if (out.length() > 0 && out.charAt(out.length() - 1) != 32) { out.append(' '); }
}
int tagEnd(String text, int at, StringBuilder out, Map rules) {
  if (at + 1 >= rules.lastBracket) { return at; }
  if (text.startsWith('<!--', at) && at + 4 <= rules.lastComment) {
    emit(out, 32);
    return text.indexOf('-->', at + 4) + 3;
  }
  boolean closing = text.startsWith('</', at);
  int start = at + (closing ? 2 : 1);
  if (!letter(text.charAt(start)) && !text.startsWith('<!', at) && !text.startsWith('<?', at)) { return at; }
  String name = text.substring(start, wordEnd(text, start)).toLowerCase(Locale.ROOT);
  int end = text.indexOf('>', at) + 1;
  if (!rules.inline.contains(name)) { emit(out, 32); }
  if (!closing && (name == 'script' || name == 'style')) {
    for (int next = text.indexOf('</', end); next >= 0; next = text.indexOf('</', next + 2)) {
      if (text.regionMatches(true, next + 2, name, 0, name.length())) { return next; }
    }
  }
  return end;
}
int entityEnd(String text, int at, StringBuilder out, Map rules) {
  int radix = text.regionMatches(true, at, '&#x', 0, 3) ? 16 : text.startsWith('&#', at) ? 10 : 0;
  int start = at + (radix == 16 ? 3 : radix == 10 ? 2 : 1);
  int end = wordEnd(text, start);
  if (end == start || !text.startsWith(';', end)) { return at; }
  int code = 0;
  if (radix == 0) {
    String named = rules.entities[text.substring(start, end)];
    if (named != null) { code = named.codePointAt(0); }
  } else if (end - start <= 6) {
    try { code = Integer.parseInt(text.substring(start, end), radix); }
    catch (NumberFormatException e) { return at; }
  }
  if (code == 0 || code > 1114111 || (code >= 55296 && code <= 57343)) { return at; }
  emit(out, code);
  return end + 1;
}
int scan(String text, int at, StringBuilder out, Map rules) {
  int limit = (int) Math.min(text.length(), at + 10000);
  while (at < limit) {
    int c = text.charAt(at);
    int end = c == 60 ? tagEnd(text, at, out, rules) : c == 38 ? entityEnd(text, at, out, rules) : at;
    if (end == at) { emit(out, c); at++; } else { at = end; }
  }
  return at;
}
String withoutMarkup(String text, Map markup) {
  Map rules = new HashMap(markup);
  rules.lastBracket = text.lastIndexOf('>');
  rules.lastComment = text.lastIndexOf('-->');
  StringBuilder out = new StringBuilder();
  int at = 0;
  while (at < text.length()) { at = scan(text, at, out, rules); }
  return out.toString();
}
"""

# `document_text` in Painless. A field's name may be a path of objects or lists, or a key with dots in it.
_VALUES = """
void collect(def value, String path, Map markup, List parts) {
  if (value instanceof List) {
    for (def item : value) { collect(item, path, markup, parts); }
  } else if (value instanceof Map) {
    List keys = new ArrayList(value.keySet());
    Collections.sort(keys);
    for (def key : keys) {
      if (path == key) { collect(value[key], '', markup, parts); }
      else if (path.startsWith(key + '.')) {
        collect(value[key], path.substring(key.length() + 1), markup, parts);
      }
    }
  } else if (value != null && path == '') {
    String text = (markup == null ? value.toString() : withoutMarkup(value.toString(), markup)).trim();
    if (!text.isEmpty()) { parts.add(text); }
  }
}
List values(Map document, String field, Map params) {
  List parts = [];
  collect(document, field, params.markup.fields.contains(field) ? params.markup : null, parts);
  return parts;
}
"""

# Chunking reads its token limit from the index that the request names, and finds none behind an alias,
# so the concrete name stands in for the alias until the pipeline ends.
PARK = (
    _MARKUP
    + _VALUES
    + """
Map document = new HashMap();
for (def key : new ArrayList(ctx.keySet())) {
  if (!params.metadata.contains(key)) { document[key] = ctx.remove(key); }
}
document.remove(params.vectors);
def offer = document.remove(params.copied);
List parts = [];
if (System.currentTimeMillis() >= params.paused_until) {
  for (def field : params.fields) { parts.addAll(values(document, field, params)); }
}
if (parts.size() > 1 && (parts[1] + ' ').startsWith(parts[0] + ' ')) { parts.remove(0); }
ctx.searchfit_parked = ['document': document, 'addressed': ctx._index];
ctx._index = params.index;
if (offer instanceof Map) { ctx.searchfit_parked.numbers = offer.numbers; }
if (!parts.isEmpty()) {
  String text = String.join(' ', parts);
  ctx.searchfit_text = text;
  ctx.searchfit_parked.digest = (params.model_id + text).sha1();
  if (offer instanceof Map && offer.receipt != null) {
    ctx.searchfit_parked.offered = offer.vectors;
    ctx.searchfit_offer = ['receipt': offer.receipt, 'digest': ctx.searchfit_parked.digest];
  }
  if (params.title != null) {
    ctx.searchfit_title = String.join(' ', values(document, params.title, params));
  }
}
"""
)

REPEAT_TITLE = """
String title = ctx.searchfit_title;
if (title != null && !title.isEmpty() && title.length() <= params.longest) {
  List passages = ctx.searchfit_passages;
  for (int i = 1; i < passages.size(); i++) { passages[i] = title + ' ' + passages[i]; }
}
"""

# Vectors that this index made itself have the digest for a receipt. With no passages left, `text_embedding`
# does not call the model.
ACCEPT_OFFER = """
Map offer = ctx.searchfit_offer;
String signed = offer.digest + String.join(params.separator, ctx.searchfit_passages);
if (offer.receipt == offer.digest || offer.receipt == signed.sha1()) {
  ctx.searchfit_accepted = true;
  ctx.searchfit_passages = [];
}
"""

# No script may follow this one, because none accepts a document with a BigDecimal.
UNPARK = """
Map parked = ctx.searchfit_parked;
for (def path : parked.numbers ?: []) {
  def holder = parked.document;
  for (int i = 0; i < path.size() - 1; i++) { holder = holder[path[i]]; }
  holder[path[-1]] = new BigDecimal((String) holder[path[-1]]);
}
List vectors = ctx[params.vectors];
boolean accepted = ctx.searchfit_accepted != null;
ctx.keySet().retainAll(params.metadata);
ctx._index = parked.addressed;
if (parked.json == null) { ctx.putAll(parked.document); } else { ctx.searchfit_json = parked.json; }
if (accepted) {
  ctx.searchfit_offered = parked.offered;
} else if (vectors != null && !vectors.isEmpty()) {
  vectors[0][params.digest] = parked.digest;
  ctx[params.vectors] = vectors;
}
"""
