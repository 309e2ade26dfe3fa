"""A search system: what evaluation scores, an export stores and a deployment serves."""

from dataclasses import dataclass

BM25, BASE, TUNED = "bm25", "base", "tuned"
EQUAL_WEIGHT = 0.5


@dataclass(frozen=True)
class SearchSystem:
    """Retrievers by name, each with its share of the score. Any but BM25 is an embedding model."""

    name: str
    weights: dict[str, float]

    @classmethod
    def alone(cls, retriever: str) -> "SearchSystem":
        return cls(retriever, {retriever: 1.0})

    @classmethod
    def hybrid(cls, model: str, weight: float = EQUAL_WEIGHT) -> "SearchSystem":
        return cls(f"{model}+{BM25}", {model: weight, BM25: round(1 - weight, 6)})

    @classmethod
    def weighted(cls, model: str, weight: float) -> "SearchSystem":
        """One of a model's several hybrids, with the weight in its name. At 1 it is the model alone."""
        hybrid = cls.hybrid(model, weight)
        return cls.alone(model) if weight == 1 else cls(f"{hybrid.name}@{weight:g}", hybrid.weights)

    @property
    def model(self) -> str | None:
        return next((name for name in self.weights if name != BM25), None)

    @property
    def neural_weight(self) -> float:
        return self.weights[self.model] if self.model else 0.0
