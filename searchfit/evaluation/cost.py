"""What serving a model costs, as far as that can be known without a cluster."""

import time
from collections.abc import Sequence
from statistics import median
from typing import TYPE_CHECKING

from deploy.query.cost import vector_bytes
from searchfit.report.data import Cost

if TYPE_CHECKING:
    from searchfit_core.models.cached_encoder import Encoder

TIMED_QUERIES = 9
FLOAT_BYTES = 4


def measure_cost(encoder: "Encoder", queries: Sequence[str], passages: int) -> Cost:
    seconds = []
    for query in queries[:TIMED_QUERIES] or ["search"]:
        started = time.perf_counter()
        dimension = encoder.one_query(query).shape[1]
        seconds.append(time.perf_counter() - started)
    return Cost(
        query_ms=round(1000 * median(seconds), 1),
        model_bytes=FLOAT_BYTES * sum(weights.numel() for weights in encoder.model.parameters()),
        passages=passages,
        vector_bytes=vector_bytes(passages, dimension),
    )
