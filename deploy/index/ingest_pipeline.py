"""The ingest pipeline of a live index, which carries the index's name.

`text_embedding` rebuilds the whole document that it is given: it merges or refuses dotted and empty keys, and
some versions reverse lists. So the user's fields wait in the ingest metadata, which it does not touch.
Field names reach the Painless scripts as parameters, never as code.
"""

from typing import Any

from deploy.cluster.calls import Request, escaped, get_if_there
from deploy.cluster.connection import Client
from deploy.index.chunking import chunking_processors
from deploy.index.keeping import keeping
from deploy.index.plan import SPAN, VECTORS, SearchPlan
from deploy.index.state import NO_PIPELINE, Index, IndexState
from searchfit_core.readers.markup import ENTITIES, INLINE_TAGS

Processor = dict[str, Any]

DESCRIPTION = "searchfit: a vector for each passage"
COPIED = "searchfit_copied"
"""Marks a document that has been through the user's pipelines, and is not stored.

It may offer vectors, and lists the places of the numbers that travel as text.
"""
DIGEST = "digest"
"""The key, beside a document's first vector, of its `text_digest`."""
METADATA = ["_index", "_id", "_routing", "_version", "_version_type", "_if_seq_no", "_if_primary_term"]
# In compact JSON: whatever leads up to an integer of 19 digits or more, outside any string, and that integer.
LONG_INTEGER = r'\G((?:"(?:[^"\\]++|\\.)*+"|(?!(?<=[:,\[])-?\d{19})[^"])*+)(-?\d++)'

# `strip_markup` in Painless. A function may loop only a million times, so the text is scanned in stretches.
MARKUP = """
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
VALUES = """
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
    MARKUP
    + VALUES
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

# An offer's receipt is the digest of the text that its vectors are of. With no text left, there are no
# passages, and `text_embedding` does not call the model.
ACCEPT_OFFER = """
if (ctx.searchfit_offer.receipt == ctx.searchfit_offer.digest) {
  ctx.searchfit_accepted = true;
  ctx.remove('searchfit_text');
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
String[] spans = (ctx.searchfit_spans ?: '').splitOnToken(' ');
boolean accepted = ctx.searchfit_accepted != null;
ctx.keySet().retainAll(params.metadata);
ctx._index = parked.addressed;
if (parked.json == null) { ctx.putAll(parked.document); } else { ctx.searchfit_json = parked.json; }
if (accepted) {
  ctx.searchfit_offered = parked.offered;
} else if (vectors != null && !vectors.isEmpty()) {
  vectors[0][params.digest] = parked.digest;
  for (int i = 1; i < spans.length; i += 2) {
    vectors[i / 2][params.span] = [Integer.parseInt(spans[i - 1]), Integer.parseInt(spans[i])];
  }
  ctx[params.vectors] = vectors;
}
"""


def ingest_pipeline_request(index: str, state: IndexState, paused_until: int = 0) -> Request:
    """Until `paused_until`, in milliseconds on the cluster's clock, documents pass without vectors."""
    restore = {"metadata": METADATA, "vectors": VECTORS, "digest": DIGEST, "span": SPAN}
    rest = [
        *_embedding(state),
        _rename("_ingest.searchfit_parked", "searchfit_parked"),
        {"script": {"source": UNPARK, "params": restore}},
        {"json": {"field": "searchfit_json", "add_to_root": True, "if": "ctx.searchfit_json != null"}},
        {
            "json": {
                "field": "searchfit_offered",
                "target_field": VECTORS,
                "if": "ctx.searchfit_offered != null",
            }
        },
        {"remove": {"field": ["searchfit_json", "searchfit_offered"], "ignore_missing": True}},
    ]
    hiding = _rename("searchfit_parked", "_ingest.searchfit_parked")
    processors = keeping(state, _parking(index, state, paused_until), hiding, rest)
    if state.their_final_pipeline:
        processors.insert(
            0, {"pipeline": {"name": state.their_final_pipeline, "if": f"ctx.{COPIED} == null"}}
        )
    body = {"description": DESCRIPTION, "processors": processors}
    return Request("PUT", f"/_ingest/pipeline/{escaped(index)}", body)


def users_pipeline(client: Client, index: Index) -> str | None:
    """An index's final pipeline or, if that is one of ours, the user's pipeline that it runs first."""
    name = index.settings.get("index.final_pipeline") or NO_PIPELINE
    if name == NO_PIPELINE:
        return None
    found = get_if_there(client, f"/_ingest/pipeline/{escaped(name)}") if name else None
    if not found or found[name].get("description") != DESCRIPTION:
        return name
    return found[name]["processors"][0].get("pipeline", {}).get("name")


def _parking(index: str, state: IndexState, paused_until: int) -> Processor:
    """No script accepts a document with an integer beyond 64 bits, so that one waits as JSON text.

    The script then reads a copy in which such integers are quoted.
    """
    plan = state.plan
    params = {
        "index": index,
        "model_id": state.model_id,
        "fields": plan.text_fields,
        "title": plan.repeated_title,
        "markup": markup_rules(plan),
        "metadata": METADATA,
        "vectors": VECTORS,
        "copied": COPIED,
        "paused_until": paused_until,
    }
    script = {"source": PARK, "params": params}
    exact, quoted = "_ingest.searchfit_json", "searchfit_quoted"
    as_text = [
        {"remove": {"field": [VECTORS, COPIED], "ignore_missing": True}},
        {"set": {"field": exact, "value": "{{#toJson}}_source{{/toJson}}"}},
        {"gsub": {"field": exact, "pattern": LONG_INTEGER, "replacement": '$1"$2"', "target_field": quoted}},
        {"json": {"field": quoted, "add_to_root": True}},
        {"script": script},
        _rename(exact, "searchfit_parked.json"),
    ]
    return {"script": script | {"on_failure": as_text}}


def markup_rules(plan: SearchPlan) -> dict[str, Any]:
    """The `markup` parameter of a script that reads a document's text."""
    rules = {"inline": sorted(INLINE_TAGS), "entities": dict(ENTITIES)} if plan.markup_fields else {}
    return {"fields": list(plan.markup_fields)} | rules


def _embedding(state: IndexState) -> list[Processor]:
    return [
        {"script": {"source": ACCEPT_OFFER, "if": "ctx.searchfit_offer != null"}},
        *chunking_processors(state.plan),
        {"text_embedding": {"model_id": state.model_id, "field_map": {"searchfit_passages": VECTORS}}},
    ]


def _rename(field: str, target: str) -> Processor:
    return {"rename": {"field": field, "target_field": target}}
