import base64
import random
from itertools import pairwise

import pytest

from deploy.index.chunking import chunking_processors, is_bytewise
from deploy.index.fields import document_passages
from deploy.index.plan import SPAN, VECTORS, Reader, SearchPlan
from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.corpus.documents import documents
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.corpus.splitter import Splitter
from searchfit_core.corpus.tokenizer import load_tokenizer
from tests import tiny
from tests.cluster.site import EXPORT

ENGLISH = "ibm-granite/granite-embedding-30m-english"
PROSE = [one["text"] for one in tiny.documents(8)]
PAGE = (
    f"## Install 🚀\n\n{PROSE[0]}\n\n```sh\n# Not a heading\n```\n\n### On Linux ##\n\n{PROSE[1]}\n\n"
    f"{PROSE[2]}\n\nUpgrade\n-------\n\n{PROSE[3]}\n\n{PROSE[4]}"
)
WRITINGS = [
    PROSE[0],
    "Nie można utworzyć dowiązania, ponieważ użytkownik przekroczył przydzielony limit. ",
    "Tiedostojärjestelmän käyttöoikeuksien muuttaminen epäonnistui odottamattomasti. ",
    "Не удалось открыть файл, потому что он занят другим приложением. ",
    "لا يمكن فتح الملف لأنه قيد الاستخدام. ",
    "फ़ाइल खोली नहीं जा सकी क्योंकि वह उपयोग में है। ",
    "ไม่สามารถเปิดแฟ้มได้เพราะมีการใช้งานอยู่",
    "文件正在使用中，无法打开。",
    "파일이 사용 중이어서 열 수 없습니다. ",
    "👩‍👩‍👧𠮷",
    '{\n        "took": 0.318,\n        "_id": "x"\n},\n',
    base64.b64encode(random.Random(0).randbytes(90)).decode(),
]


def cut_by(cluster, plan, texts, title=""):
    docs = [{"_source": {"searchfit_text": text, "searchfit_title": title}} for text in texts]
    answer = cluster.ingest.simulate(
        body={"pipeline": {"processors": chunking_processors(plan)}, "docs": docs}
    )
    return [one["doc"]["_source"]["searchfit_passages"] for one in answer["docs"]]


@pytest.mark.parametrize(
    "model", [ENGLISH, tiny.TOKENIZER, "ibm-granite/granite-embedding-107m-multilingual"]
)
def test_the_clusters_passages_are_read_whole_in_any_writing(cluster, model):
    tokenizer, texts = load_tokenizer(model), [one * (4000 // len(one)) for one in WRITINGS]
    plan = SearchPlan(("text",), passage_overlap=0, reader=Reader(512, is_bytewise(tokenizer)))
    for text, passages in zip(texts, cut_by(cluster, plan, texts), strict=True):
        assert "".join(passages) == text
        assert max(len(tokenizer.encode(one)) for one in passages) <= 512, text[:30]
        assert len(passages) <= 32


def test_the_cluster_cuts_at_headings_and_repeats_them(cluster):
    plan = SearchPlan(("text",), passage_overlap=0, reader=Reader(150, bytewise=True))
    passages, short, signs = cut_by(
        cluster, plan, [f"Guide {PAGE}", "Guide ## A\n\nb\n\n## C", "?! …"], "Guide"
    )
    assert [one.strip() for one in passages] == [
        f"Guide ## Install 🚀\n\n{PROSE[0]}\n\n```sh\n# Not a heading\n```",
        f"Guide > Install 🚀 > On Linux ### On Linux ##\n\n{PROSE[1]}",
        f"Guide > Install 🚀 > On Linux {PROSE[2]}",
        f"Guide > Upgrade Upgrade\n-------\n\n{PROSE[3]}",
        f"Guide > Upgrade {PROSE[4]}",
    ]
    assert (short, signs) == (["Guide ## A\n\nb\n\n## C"], [])


def test_the_cluster_follows_the_flags(cluster):
    plan = SearchPlan(("text",), 10, 0.5, reader=Reader(512, bytewise=True))
    (passages,) = cut_by(cluster, plan, [" ".join(f"w{number}" for number in range(10, 60))])
    assert [one.split()[0] for one in passages] == [f"w{number}" for number in range(10, 55, 5)]
    assert {len(one.split()) for one in passages} == {10}


def test_the_index_has_the_runs_passages_and_later_writes_have_their_places(site):
    """The run's tokenizer is not the export's here, as when `train` is given another base."""
    splitter, embedded = Splitter.for_model(ENGLISH, CorpusSettings(), 96), []
    corpus = read_corpus([{"id": "a", "title": "Guide", "text": PAGE}], fit=lambda _: splitter)

    def watched(package):
        encode = EXPORT(package)
        return lambda texts: embedded.append(texts) or encode(texts)

    plan = SearchPlan(**corpus.layout(CorpusSettings()))
    (page,) = documents(corpus.passages)
    site.deploy([page], plan, [watched], index=site.name)
    assert embedded[-1] == corpus.passages["text"].tolist()
    site.cluster.index(index=site.name, id="later", body={"title": "Guide", "text": page["text"]})
    ours, later = (site.cluster.get(index=site.name, id=key)["_source"] for key in ("a", "later"))
    plan = site.backend().plan
    assert len(ours[VECTORS]) == len(corpus.passages)
    assert all(map(str.endswith, corpus.passages["text"], document_passages(ours, plan)))
    spans = [one[SPAN] for one in later[VECTORS]]
    assert (spans[0][0], spans[-1][1]) == (0, len(page["text"]) + 1)
    assert len(spans) > 1
    assert all(one[0] < following[0] <= one[1] for one, following in pairwise(spans))
