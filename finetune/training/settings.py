"""What the recipe does to the base model."""

from typing import TYPE_CHECKING, Any

from pydantic import Field

from finetune.encoder.settings import INCIDENTAL, EncoderSettings
from searchfit_core.settings import Settings

if TYPE_CHECKING:
    from searchfit_core.pairs import CorpusProfile

ENGLISH_BASE = "ibm-granite/granite-embedding-30m-english"
DEEPER_BASE = "ibm-granite/granite-embedding-small-english-r2"
MULTILINGUAL_BASE = "ibm-granite/granite-embedding-107m-multilingual"


class RecipeSettings(Settings):
    """The recipe has two parts: the encoder's own weights, and then a head on its frozen vectors."""

    base: str = Field(ENGLISH_BASE, min_length=1)
    """The model to start from, by hub name or folder. A corpus not in English gets a multilingual one."""
    long_base: str | None = Field(None, min_length=1)
    """The base instead, if none is named and the corpus is in English with passages of 100 words or more."""
    toxic_cutoff: float | None = Field(None, ge=0)
    """Leave out queries whose stored toxicity is above this. By default, the cutoff that generate had."""
    real_pairs: Any = None
    """A table of real queries and their passages, to train on besides the synthetic ones."""
    real_weight: float = Field(10.0, gt=0)
    """How many synthetic queries one real query counts for."""

    tune_encoder: bool | None = None
    """Train the encoder's own weights. By default, only for a table of pairs or with an encoder flag."""
    encoder_passages: int | None = Field(2000, ge=2)
    """Train the encoder on a varied sample of at most this many passages."""
    distil_encoder: bool = False
    """Teach the encoder a fused ranking in batches of similar passages."""
    hard_negatives: int = Field(3, ge=1, le=100)
    """Most hard negatives, of those that your pairs give, for each passage's queries."""
    base_share: float = Field(0, ge=0, lt=1)
    """Average the trained encoder's weights with the base's, giving the base this share."""

    head: bool = True
    """Add a head, a small layer fitted to the corpus that maps the encoder's vector and the text's words."""
    head_steps: int | None = Field(None, ge=0)
    """Training steps for the head (default: 100, or 40 if all of its queries are cut from the text)."""
    head_passages: int = Field(20_000, ge=2)
    """Train the head on a varied sample of at most this many passages."""
    model_tokens: int | None = Field(None, ge=8, le=512)
    """Tokens that a model with a head reads. By default the base's limit, or 512 for long documents."""
    lexical_weight: float | None = Field(None, ge=0, lt=1)
    """How much a text's own words count in its vector (default: 0.1, or 0 for code with no good queries)."""
    neighbour_weight: float = Field(0.4, ge=0, le=1)
    """How far the head moves each passage's scores towards those of the passages nearest to it."""
    symmetric_weight: float = Field(0.02, ge=0)
    """Weight of the symmetric in-batch loss beside distillation, in the head's training."""
    query_share: float | None = Field(None, ge=0, lt=1)
    """Index generated queries, with this share of each vector (default: 0.45 if they are good, or else 0)."""

    def base_for(self, profile: "CorpusProfile") -> str:
        """The base that was named, or else the one that suits the corpus's language and length."""
        if "base" in self.model_fields_set:
            return self.base
        if profile.language != "en":
            return MULTILINGUAL_BASE
        return self.long_base if self.long_base and profile.has_long_passages else self.base

    def tunes_encoder(self, encoder: EncoderSettings, real_pairs: bool = False) -> bool:
        """Whether the encoder is trained. A flag that changes what the encoder learns asks for it."""
        if self.tune_encoder is not None:
            return self.tune_encoder
        changed = encoder.model_dump(exclude=INCIDENTAL, exclude_defaults=True)
        asked = bool(changed) or self.distil_encoder or self.base_share > 0
        return asked or real_pairs or not self.head
