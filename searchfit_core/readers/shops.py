"""Shops' exports, in which a product's variants are rows of their own."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from searchfit_core.readers import names
from searchfit_core.readers.rows import Row, texts

_SHOPIFY_COLUMN = re.compile(r"variant.+|option\d(name|value)|body\(html\)|imagesrc|vendor")
_WOO_COLUMNS = ("visibility_in_catalog", "regular_price", "is_featured?", "in_stock?", "tax_status")
_WOO_TYPE = re.compile(r"(simple|variable|variation|grouped|external)(, ?(downloadable|virtual))*")
# A whole export has about forty columns, whose names are in the shop's language.
_WOO_WIDTH = 20
_DESCRIPTION = re.compile("descri|beschr|beskriv|opis|popis|описан", re.IGNORECASE)
_OF_A_VARIATION = re.compile(r"sku|gtin|price|description|images|attribute\d+value.*", re.IGNORECASE)
# Both put an apostrophe before what a spreadsheet would take for a number or a formula.
_GUARD = re.compile(r"^'(?=[-+=@]|\d+$)")


def handle_column(columns: Collection[str]) -> str | None:
    """The column that names each row's product, if this is Shopify's export."""
    is_shopify = any(_SHOPIFY_COLUMN.fullmatch(names.loose(name)) for name in columns)
    has_title = names.find_column(columns, "title")
    return names.find_column(columns, "handle", "url_handle") if is_shopify and has_title else None


def products(source: Iterable[Row]) -> Iterator[Row]:
    """A row for each product of Shopify's or WooCommerce's export. Any other rows pass unchanged."""
    rows = iter(source)
    for first in rows:
        is_export = "_id" not in first.values  # An index's documents must stay as they are.
        if is_export and (handle := handle_column(first.values)):
            yield from _shopify(chain([first], rows), handle)
        elif is_export and _is_woocommerce(first):
            yield from _woocommerce(chain([first], rows))
        else:
            yield first
            yield from rows


def _shopify(rows: Iterable[Row], handle: str) -> Iterator[Row]:
    """Rows that share a handle but differ in their titles stay apart, and are refused as a repeated id."""
    found: dict[str, Row] = {}
    for row in map(_unguarded, rows):
        product = found.setdefault(key, row) if (key := row.text(handle)) else row
        if not key or len({row.text("title"), product.text("title")} - {""}) > 1:
            yield row
        elif product is not row:
            _merge(product, row, row.values)
    yield from found.values()


def _is_woocommerce(row: Row) -> bool:
    known = sum(bool(names.find_column(row.values, name)) for name in _WOO_COLUMNS)
    has_type = any(_WOO_TYPE.fullmatch(row.text(name)) for name in list(row.values)[:3])
    return known > 1 or (has_type and bool(known or len(row.values) >= _WOO_WIDTH))


def _woocommerce(source: Iterable[Row]) -> Iterator[Row]:
    """A variation names its parent by SKU, or as `id:44`. One whose parent is not there stays a product."""
    rows = [_with_line_breaks(_unguarded(row)) for row in source]
    parents = [row for row in rows if not row.text("parent")]
    known = {key: row for row in parents for key in (row.text("sku"), f"id:{row.text('id')}") if key}
    kept = []
    for row in rows:
        if row.text("type").startswith("variation") and (parent := known.get(row.text("parent"))):
            _merge(parent, row, [name for name in row.values if _OF_A_VARIATION.search(names.loose(name))])
        else:
            kept.append(row)
    return iter(kept)


def _with_line_breaks(row: Row) -> Row:
    r"""In a description `\n` stands for a line break, and `\\n` for `\n`."""
    for name, value in row.values.items():
        if isinstance(value, str) and _DESCRIPTION.search(name):
            row.values[name] = re.sub(r"\\\\n|\n?\\n", lambda it: r"\n" if it[0] == r"\\n" else "\n", value)
    return row


def _unguarded(row: Row) -> Row:
    values = {name: _GUARD.sub("", one) if isinstance(one, str) else one for name, one in row.values.items()}
    return Row(row.where, values)


def _merge(product: Row, variant: Row, columns: Iterable[str]) -> None:
    """A column in which the variants differ becomes a list."""
    for name in columns:
        values = list(dict.fromkeys(texts([product.values.get(name), variant.values[name]])))
        product.values[name] = values if len(values) > 1 else "".join(values)
