"""What int8 costs in nDCG@10 and gains in query latency, against the float32 exports.

    python benchmarks/export_int8.py MODEL BEIR_FOLDER [--full]

Each export embeds the queries one at a time on one thread, as ml-commons does, but with the torch and
onnxruntime installed here. The source model embeds the documents once, for all exports. With --full the
int8 export embeds them for itself, as it would in a cluster; float32 exports give the source's vectors.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

from deploy.export.exporter import export_model
from deploy.export.release import MODEL_ZIP
from deploy.export.served import ServedModel
from deploy.export.settings import ExportSettings
from searchfit.evaluation.metrics import per_query
from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.corpus.documents import documents
from searchfit_core.models.embedding import load_model, prefixes
from searchfit_core.readers.judgments import Judgments, read_judgments

VARIANTS = {
    "torchscript": ExportSettings(),
    "onnx": ExportSettings(format="onnx"),
    "onnx int8": ExportSettings(format="onnx", int8=True),
}
WARM_UP = 10


def timed_vectors(served: ServedModel, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each text's vector, and the milliseconds that it took, tokenising included."""
    served.embed(texts[:WARM_UP])
    vectors, seconds = [], []
    for text in texts:
        started = time.perf_counter()
        vectors.append(served.embed([text])[0])
        seconds.append(time.perf_counter() - started)
    return np.array(vectors), 1000 * np.array(seconds)


def ndcg(scores: torch.Tensor, ids: list[str], judgments: Judgments) -> float:
    best = scores.topk(min(10, len(ids)))
    run = {
        query: {ids[column]: score for column, score in zip(columns, values, strict=True)}
        for query, columns, values in zip(
            judgments.queries, best.indices.tolist(), best.values.tolist(), strict=True
        )
    }
    return float(per_query(run, judgments.qrels).mean())


def lowest_cosine(source: SentenceTransformer, queries: list[str], vectors: np.ndarray) -> float:
    expected = source.encode_query(queries, convert_to_tensor=True)
    return float(torch.cosine_similarity(expected, torch.from_numpy(vectors)).min())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("beir_folder", type=Path)
    parser.add_argument("--full", action="store_true", help="embed the documents with the int8 export too")
    arguments = parser.parse_args()

    corpus = {doc["_id"]: doc["text"] for doc in documents(read_corpus(arguments.beir_folder).passages)}
    judgments = read_judgments(arguments.beir_folder, None)
    queries = list(judgments.queries.values())
    source = load_model(arguments.model, "cpu")
    query_prefix, passage_prefix = prefixes(source)
    source_vectors = source.encode_document(list(corpus.values()))

    torch.set_num_threads(1)
    for name, settings in VARIANTS.items():
        with tempfile.TemporaryDirectory() as folder:
            export = export_model(arguments.model, Path(folder, "export"), settings)
            served = ServedModel(Path(export.folder, MODEL_ZIP))
        vectors, milliseconds = timed_vectors(served, [query_prefix + query for query in queries])
        stored = {"ndcg@10, source's documents": source_vectors}
        if arguments.full and settings.int8:
            stored["ndcg@10, own documents"] = served.embed([passage_prefix + t for t in corpus.values()])
        row = {
            "export": name,
            "megabytes": round(export.size_bytes / 1e6, 1),
            "median ms": round(float(np.median(milliseconds)), 2),
            "95th percentile ms": round(float(np.percentile(milliseconds, 95)), 2),
            "lowest query cosine": round(lowest_cosine(source, queries, vectors), 4),
        }
        for label, document_vectors in stored.items():
            row[label] = round(ndcg(source.similarity(vectors, document_vectors), list(corpus), judgments), 4)
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
