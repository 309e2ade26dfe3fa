"""Finding the documents that were deleted from an index, without reading all of its ids each time.

OpenSearch lists no deletes. So the ledger keeps the sequence number of each document, and compares its own
counts by range of sequence numbers with the index's. Only a range that has lost a document is split further.
"""

import sqlite3

from deploy.cluster.connection import Client
from deploy.index.bulk import Hit, batches
from deploy.index.paging import search_shard
from deploy.index.state import Checkpoint

PARTS = 128
# A query takes 1,024 clauses, and an answer 65,535 buckets.
RANGES_AT_ONCE = 256
UNKNOWN = -1


class Ledger:
    """It is kept on disk, so memory does not grow with the index."""

    def __init__(self, client: Client, index: str) -> None:
        self.client, self.index = client, index
        self._db = sqlite3.connect("")  # A temporary file, which is deleted even after a kill.
        self._db.executescript(
            "CREATE TABLE documents (id, routing, shard, seq_no, PRIMARY KEY (id, routing)) WITHOUT ROWID;"
            "CREATE INDEX by_seq_no ON documents (shard, seq_no);"
        )

    def __contains__(self, hit: Hit) -> bool:
        return bool(
            self._db.execute("SELECT 1 FROM documents WHERE id = ? AND routing = ?", _key(hit)).fetchone()
        )

    def add(self, hits: list[Hit], *, placed: bool = True) -> None:
        """Hits that are not `placed` are another index's, and count as gone until they are added again."""
        rows = ((*_key(hit), hit["_shard"] if placed else UNKNOWN, hit["_seq_no"]) for hit in hits)
        self._db.executemany("INSERT OR REPLACE INTO documents VALUES (?, ?, ?, ?)", rows)

    def remove(self, hits: list[Hit]) -> None:
        self._db.executemany("DELETE FROM documents WHERE id = ? AND routing = ?", map(_key, hits))

    def gone(self, until: Checkpoint) -> list[Hit]:
        """The documents that were deleted or written again since they were added."""
        select = "SELECT id, routing FROM documents WHERE shard = ?"
        rows = self._db.execute(select, (UNKNOWN,)).fetchall()
        for shard, last in enumerate(until):
            for seq_no in self._vacated(shard, last):
                rows += self._db.execute(f"{select} AND seq_no = ?", (shard, seq_no))
        return [{"_id": key} | ({"_routing": routing} if routing else {}) for key, routing in rows]

    def _vacated(self, shard: int, last: int) -> list[int]:
        width, starts = PARTS, [0]
        while width <= last:
            width *= PARTS
        while width > 1 and starts:
            ranges = [(start, min(start + width - 1, last)) for start in starts]
            width //= PARTS
            starts = [
                start
                for some in batches(ranges, RANGES_AT_ONCE)
                for start in self._changed(shard, some, width)
            ]
        return starts

    def _changed(self, shard: int, ranges: list[tuple[int, int]], width: int) -> list[int]:
        """Where each part of these ranges starts, of the parts whose counts differ."""
        clauses = [{"range": {"_seq_no": {"gte": first, "lte": last}}} for first, last in ranges]
        histogram = {"histogram": {"field": "_seq_no", "interval": width, "min_doc_count": 1}}
        body = {"size": 0, "query": {"bool": {"should": clauses}}, "aggs": {"parts": histogram}}
        buckets = search_shard(self.client, self.index, shard, body)["aggregations"]["parts"]["buckets"]
        theirs = {int(float(bucket["key"])): bucket["doc_count"] for bucket in buckets}
        count = "SELECT count(*) FROM documents WHERE shard = ? AND seq_no BETWEEN ? AND ?"
        return [
            start
            for first, last in ranges
            for start in range(first, last + 1, width)
            if self._db.execute(count, (shard, start, min(start + width - 1, last))).fetchone()[0]
            != theirs.get(start, 0)
        ]


def _key(hit: Hit) -> tuple[str, str]:
    return hit["_id"], hit.get("_routing", "")
