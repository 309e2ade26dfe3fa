import json
import random

import numpy as np
import pytest

from deploy.index.embedding import shortened
from deploy.index.plan import VECTORS, SearchPlan
from searchfit_core.models.fast_encoding import FEWEST_TEXTS
from tests.cluster.site import EXPORT, corpus

MARK = 1.02
PIECES = [
    "<p>",
    "</b>",
    "<!--",
    "-->",
    "<script>",
    "</script",
    "<",
    "&amp;",
    "&#x1F680;",
    "&",
    "\xa0",
    "\n",
    "\0",
]
PIECES += [
    "can't ",
    "1,000.5 ",
    "東京タワー",
    "ภาษาไทย ",
    "👩‍👩‍👧",
    "a_b ",
    "é" * 300,
    " . ",
    "oven ",
    "keel mast ",
]
VALUES = [None, True, 7, 2.5, "", " comet ", '"\\{{text}}$1']


def marked(package):
    """The export's vectors, a little longer, which tells them from the cluster's."""
    encode = EXPORT(package)
    return lambda texts: encode(texts) * MARK


def stored(site):
    site.cluster.indices.refresh(index=site.name)
    hits = site.cluster.search(index=site.name, body={"size": 1000})["hits"]["hits"]
    return {hit["_id"]: hit["_source"] for hit in hits}


def embedded_here(site):
    """The ids whose vectors are marked. Each document must otherwise equal what a later write stores."""
    copied = stored(site)
    later = [({"index": {"_id": key}}, it | {VECTORS: None}) for key, it in copied.items()]
    lines = [json.dumps(line) for pair in later for line in pair]
    assert not site.cluster.bulk(index=site.name, body=lines)["errors"]
    here = set()
    for key, written in stored(site).items():
        ours, theirs = (it.pop(VECTORS, []) for it in (copied[key], written))
        assert copied[key] == written
        assert [it | {"knn": 0} for it in ours] == [it | {"knn": 0} for it in theirs], key
        ours, theirs = (np.array([it["knn"] for it in each]) for each in (ours, theirs))
        if not np.allclose(ours, theirs, atol=1e-4):
            np.testing.assert_allclose(ours, theirs * MARK, atol=1e-4, err_msg=key)
            here.add(key)
    return here


def random_documents(seed):
    chance = random.Random(seed)

    def text(most):
        return "".join(chance.choices(PIECES, k=chance.randrange(most)))

    return [
        {
            "_id": str(n),
            "title": chance.choice([text(6), "", "oven " * 61]),
            "tags": chance.sample(VALUES, 2),
            "parts": [{"body": text(40)}, {"body": [text(9)]}],
            "parts.body": text(3),
        }
        for n in range(30)
    ]


@pytest.mark.parametrize(("seed", "prefixed"), [(0, False), (1, True)])
def test_the_client_stores_what_the_pipeline_would(site, exported_head, seed, prefixed):
    site.use(exported_head(prefixed=prefixed))
    documents = random_documents(seed)
    # A script takes the first number only as text, and no tokenizer takes the half of a pair.
    odd = {"long": {"tags": "keel", "serial": 2**70}, "none": {"title": "?!"}}
    odd |= {"half": {"title": "mast", "tags": "\ud83d keel"}}
    fields = {"title": {"type": "text"}, "tags": {"type": "text"}}
    site.create_source(
        documents + [{"_id": key} | it for key, it in odd.items()],
        mappings={"dynamic": False, "properties": fields},
    )
    plan = SearchPlan(
        ("title", "tags", "parts.body"),
        12 + seed,
        markup_fields=("title", "parts.body"),
        repeated_title="title",
    )
    assert site.deploy(plan=plan, loaders=[marked], index=site.name).without_text == 1
    assert embedded_here(site) == {"long", *(document["_id"] for document in documents)}


def test_vectors_of_another_text_are_not_kept(site, monkeypatch):
    monkeypatch.setattr("deploy.index.embedding.document_text", lambda source, _: source["text"][:20])
    documents = [*corpus(2), {"_id": "short", "title": "", "text": "one passage"}]
    site.deploy(documents, SearchPlan(("text",), 8), [marked], index=site.name)
    assert embedded_here(site) == {"short"}


def test_writes_that_are_carried_over_and_vectors_that_are_mended_are_embedded_here_too(site):
    source = site.create_source(corpus(2))
    for key, moment in {"during": "_bulk", "last": "POST /_aliases"}.items():
        site.proxy.before(
            moment, lambda key=key: site.cluster.index(index=source, id=key, body={"text": key})
        )
    site.deploy(loaders=[marked], index=site.name)
    site.cluster.bulk(index=site.name, body=[{"update": {"_id": "d0"}}, {"doc": {"text": "stale"}}])
    assert site.deploy(loaders=[marked], index=site.name).embedded_again == 1
    assert embedded_here(site) == {"d0", "d1", "during", "last"}


def test_a_model_that_fails_or_differs_gives_way_to_the_next_and_at_last_to_the_cluster(site, caplog):
    def broken(_package):
        raise RuntimeError("no such kernel")

    def another(package):
        return lambda texts: EXPORT(package)(texts)[:, ::-1]

    useless = [lambda _: None, broken, another]
    site.deploy(corpus(2), loaders=[*useless, marked], index=site.name)
    assert "no such kernel" in caplog.text
    assert "passed over" in caplog.text
    assert "The cluster embeds" not in caplog.text
    assert embedded_here(site) == {"d0", "d1"}
    site.deploy(plan=SearchPlan(("text",), 9), loaders=useless, index=site.name)
    assert "The cluster embeds" in caplog.text
    assert not embedded_here(site)


def test_a_model_that_differs_only_in_large_batches_gives_way_too(site, caplog):
    def lossy(package):
        encode = EXPORT(package)
        return lambda texts: encode(texts)[:, :: 1 if len(texts) < FEWEST_TEXTS else -1]

    site.deploy(corpus(FEWEST_TEXTS), loaders=[lossy, marked], index=site.name)
    assert "passed over" in caplog.text
    assert len(embedded_here(site)) == FEWEST_TEXTS


def test_no_model_is_loaded_for_the_cluster_to_embed_or_for_nothing(site):
    loaded = []
    site.deploy(corpus(2), loaders=[loaded.append], index=site.name, embed_on="cluster")
    assert site.deploy(corpus(2), loaders=[loaded.append], index=site.name).without_text == 0
    assert not loaded


@pytest.mark.parametrize("scale", [1e-4, 1, 300])
def test_a_vector_is_written_short_and_close_whatever_its_length(scale):
    vectors = (np.random.default_rng(0).normal(size=(3, 384)) * scale).astype(np.float32)
    short = shortened(vectors)
    np.testing.assert_allclose(short, vectors, rtol=0, atol=5e-6 * np.abs(vectors).max())
    assert len(json.dumps(short.tolist())) < 0.6 * len(json.dumps(vectors.tolist()))
