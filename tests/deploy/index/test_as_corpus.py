"""Finding the text in the indexes that applications make."""

import pytest

from deploy.index.as_corpus import read_index_corpus
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.errors import SearchfitError

TEXT = {"type": "text"}


@pytest.fixture
def load(cluster, unique_name):
    def loaded(documents, properties, **mappings):
        cluster.indices.create(index=unique_name, body={"mappings": {"properties": properties, **mappings}})
        lines = [line for n, one in enumerate(documents) for line in ({"index": {"_id": n}}, one)]
        assert not cluster.bulk(index=unique_name, body=lines)["errors"]

        def texts(*fields):
            passages = read_index_corpus(cluster, unique_name, CorpusSettings(fields=fields)).passages
            assert "fields" not in passages
            return passages["text"].tolist()

        return texts

    yield loaded
    cluster.indices.delete(index=unique_name, ignore_unavailable=True)


@pytest.mark.parametrize("source", [{"includes": ["id", "serial"]}, {"excludes": ["na*", "description"]}])
def test_an_index_whose_source_lacks_the_text_is_refused(load, source):
    fields = {
        "id": {"type": "keyword"},
        "name": {"type": "keyword", "fields": {"a": TEXT}},
        "description": TEXT,
    }
    texts = load([{"id": "ab01", "serial": 1, "name": "Tent", "description": "Dry"}], fields, _source=source)
    with pytest.raises(SearchfitError, match="lacks the text fields 'description', 'name'"):
        texts()
    assert texts("id") == ["ab01"]


def test_wordpress_names_its_fields_after_posts(load):
    post = {"post_id": 1, "post_name": "ridge-tent", "post_title": "Ridge tent", "post_excerpt": ""}
    post |= {"post_content": "<p>Stays dry.</p>", "post_status": "publish", "terms": {"description": "All"}}
    assert load([post], {})() == ["Ridge tent Stays dry."]


def test_each_type_of_page_has_its_own_body(load):
    copied = TEXT | {"copy_to": "_all_text"}
    fields = dict.fromkeys(("title", "guide__body", "item__description", "unused__intro"), copied)
    pages = [
        {"title": "Tent", "guide__body": "Dry", "path": "a1"},
        {"title": "Pot", "item__description": "Hot"},
    ]
    texts = load(pages, fields | {"_all_text": TEXT})
    assert texts() == texts("_all_text") == ["Tent Dry", "Pot Hot"]


def test_no_message_about_an_index_speaks_of_a_header(load):
    with pytest.raises(SearchfitError, match=r"some of: .*'_id'\.$"):
        load([{"one": "a b", "other": "c d"}], {})()
