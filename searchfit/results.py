"""What the commands return. `dataclasses.asdict` of one is what --json prints."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from searchfit.report.data import Report

if TYPE_CHECKING:
    import pandas as pd

    from deploy.export.exporter import Export
    from deploy.release.deployment import Deployment


@dataclass(frozen=True)
class Generated:
    """A pairs archive, with its kept queries counted by kind and its dropped ones by reason."""

    path: str
    passages: int
    kept: dict[str, int]
    dropped: dict[str, int]
    passages_without_queries: int

    def queries(self, toxic_cutoff: float | None = None) -> "pd.DataFrame":
        """Every query with its passage. `dropped` is why it is left out at this cutoff, or is empty."""
        from searchfit_core.archive.loading import load_pairs

        pairs = load_pairs(self.path)
        texts = pairs.queries["passage_id"].map(pairs.asked_passages().set_index("id")["text"])
        return pairs.queries.assign(dropped=pairs.drop_reasons(toxic_cutoff), passage=texts)


@dataclass(frozen=True)
class Trained:
    """A tuned model. `examples` counts the queries or labelled rows that it learned from."""

    path: str
    base: str
    loss: str
    examples: int
    curves: dict[str, list[float]] = field(repr=False)

    def _repr_svg_(self) -> str | None:
        from searchfit.report.page import loss_curves

        return loss_curves(self.curves) if self.curves else None


@dataclass(frozen=True)
class Hit:
    id: str
    score: float
    text: str
    passage: str = ""
    """The part of the text that matched."""
    parts: dict[str, float] = field(default_factory=dict, compare=False)
    """What each retriever adds to the score."""


class Hits(list[Hit]):
    """Best first."""

    def _repr_html_(self) -> str:
        import pandas as pd

        table = pd.DataFrame(self, columns=["id", "score", "text"])
        return table.assign(text=[(hit.passage or hit.text)[:200] for hit in self]).to_html(index=False)


@dataclass(frozen=True)
class Run:
    """The result of each stage. `deployed` is None without a cluster."""

    generated: Generated
    trained: Trained
    report: Report
    exported: "Export"
    deployed: "Deployment | None"

    def _repr_html_(self) -> str:
        return self.report._repr_html_()


@dataclass(frozen=True)
class DemoSearch:
    query: str
    before: Hits
    after: Hits


@dataclass(frozen=True)
class Demo:
    run: Run
    searches: list[DemoSearch]
