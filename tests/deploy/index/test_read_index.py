import pytest

from deploy.index.scanning import read_index
from searchfit_core.errors import SearchfitError


def fill(cluster, name, count):
    vector = {"type": "knn_vector", "dimension": 2, "method": {"name": "hnsw", "engine": "lucene"}}
    mappings = {"properties": {"inner": {"properties": {"vector": vector}}}}
    cluster.indices.create(
        index=name, body={"settings": {"number_of_shards": 3, "knn": True}, "mappings": mappings}
    )
    lines = []
    for number in range(count):
        lines += [
            {"index": {"_id": f"{number:05}"}},
            {"n": number, "inner": {"vector": [1, 2], "kept": "yes"}},
        ]
    assert not cluster.bulk(index=name, body=lines)["errors"]


def test_every_document_is_read_past_the_result_window_and_without_vectors(cluster, unique_name):
    fill(cluster, unique_name, 10_050)
    documents = sorted(read_index(cluster, unique_name), key=lambda document: document["n"])
    assert documents == [{"_id": f"{n:05}", "n": n, "inner": {"kept": "yes"}} for n in range(10_050)]


def test_a_lost_page_is_an_error_and_not_a_gap(cluster, proxy, unique_name):
    fill(cluster, unique_name, 1200)
    proxy.lose_answer("POST /_search/scroll")
    with pytest.raises(SearchfitError, match="No answer"):
        list(read_index(proxy.client, unique_name))
    assert proxy.seen("DELETE /_search/scroll")


def test_a_page_skipped_on_the_way_is_noticed(cluster, proxy, unique_name):
    fill(cluster, unique_name, 1200)
    proxy.on("POST /_search/scroll", lambda call: proxy.forward(call) and proxy.forward(call))
    with pytest.raises(SearchfitError, match="Read 700 of the 1200"):
        list(read_index(proxy.client, unique_name))


def test_an_unknown_index_is_named(cluster, unique_name):
    with pytest.raises(SearchfitError, match=f"no index or alias '{unique_name}'"):
        list(read_index(cluster, unique_name))
