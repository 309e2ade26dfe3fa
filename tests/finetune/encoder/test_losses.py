import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy

from finetune.encoder import forward
from finetune.encoder.forward import training_length
from finetune.encoder.groups import BatchBuilder, Group
from finetune.encoder.losses import GroupLoss, symmetric_loss
from finetune.encoder.settings import EncoderSettings
from searchfit_core.errors import SearchfitError
from searchfit_core.models.embedding import load_model
from tests import tiny

DOCUMENTS = tiny.documents(12)
PAIRS = [Group(d["text"][: 30 + 15 * n], (d["title"],)) for n, d in enumerate(DOCUMENTS)]
QUERIES, PASSAGES = [g.queries[0] for g in PAIRS], [g.passage for g in PAIRS]


@pytest.fixture
def model(tiny_encoder):
    return load_model(str(tiny_encoder), "cpu").eval()


def loss_of(model, groups, **settings):
    chosen = EncoderSettings(**settings)
    return GroupLoss(forward.BatchEncoder(model, chosen), groups, chosen)(groups)


def published(scores):
    partners = torch.arange(len(scores))
    return cross_entropy(scores, partners) + cross_entropy(scores.T, partners)


@given(st.integers(1, 9), st.sampled_from([0.01, 1, 20, 1e4]), st.integers(0, 99))
def test_the_loss_and_its_gradient_are_the_published_ones_at_any_scale(size, scale, seed):
    scores = (scale * torch.randn(size, size, generator=torch.manual_seed(seed))).requires_grad_()
    ours = symmetric_loss(scores, torch.arange(size), torch.eye(size, dtype=torch.bool)).mean()
    theirs = published(scores)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours, scores), torch.autograd.grad(theirs, scores))


def test_a_passage_s_other_queries_do_not_compete():
    related = torch.tensor([[True, False], [True, False], [False, True]])
    each = symmetric_loss(torch.zeros(3, 2), torch.tensor([0, 0, 1]), related)
    assert each.tolist() == pytest.approx([math.log(2 * 2), math.log(2 * 2), math.log(2 * 3)])


@pytest.mark.parametrize(("normalize", "scale"), [(True, 20), (False, 1)])
def test_a_batch_is_scored_as_the_model_would_serve_it(tmp_path, monkeypatch, normalize, scale):
    monkeypatch.setattr(forward, "CPU_SUB_BATCH_TOKENS", 64)
    model = load_model(str(tiny.save_encoder(tmp_path, normalize=normalize)), "cpu")
    model.prompts = {"query": "query: ", "document": "passage: "}
    scores = model.similarity(model.encode_query(QUERIES), model.encode_document(PASSAGES))
    assert loss_of(model, PAIRS).item() == pytest.approx(published(scale * scores).item(), abs=1e-4)


def test_both_poolings_give_the_mean_of_their_losses(model):
    both, mean = loss_of(model, PAIRS, pooling="both"), loss_of(model, PAIRS)
    model[1].pooling_mode = "cls"
    torch.testing.assert_close(both, (mean + loss_of(model, PAIRS)) / 2)


def test_a_weight_counts_a_query_that_many_times(model):
    def weighted(*weights):
        return loss_of(model, [Group(PASSAGES[n], (QUERIES[n],), (w,)) for n, w in enumerate(weights)])

    torch.testing.assert_close(weighted(3, 1), (3 * weighted(1, 0) + weighted(0, 1)) / 4)
    assert weighted(1, 0) != weighted(0, 1)


def test_no_passage_is_a_negative_for_a_query_that_it_answers():
    elsewhere = Group("Third", ("q1",))
    batch = [Group("First one", ("q1", "q2")), Group("first  ONE", ("q3",)), Group("Third", ("Q2", "q4"))]
    built = BatchBuilder([*batch, elsewhere])(batch)
    assert len(built.passages) == 2
    assert built.targets.tolist() == [0, 0, 0, 1, 1]
    assert built.related.astype(int).tolist() == [[1, 1], [1, 1], [1, 0], [1, 1], [0, 1]]


@pytest.mark.parametrize("fields", [{"weights": (1, 1)}, {"weights": (-1,)}])
def test_a_malformed_group_is_refused(fields):
    with pytest.raises(SearchfitError):
        Group("passage", ("query",), **fields)


def gradient_and_bytes_kept(model, **settings):
    kept = []
    model.zero_grad()
    torch.manual_seed(0)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.nbytes) or t, lambda t: t):
        loss = loss_of(model, PAIRS, **settings)
    loss.backward()
    return torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None]), sum(kept)


def test_mini_batches_give_the_whole_batch_s_gradients_in_less_memory(model):
    whole, whole_bytes = gradient_and_bytes_kept(model)
    cached, cached_bytes = gradient_and_bytes_kept(model, mini_batch_size=2)
    assert (cached - whole).norm() < 1e-4 * whole.norm()
    assert cached_bytes < whole_bytes / 10


def test_a_batch_too_large_for_memory_is_cached_unasked_and_replays_its_dropout(model, monkeypatch):
    whole, whole_bytes = gradient_and_bytes_kept(model.train())
    monkeypatch.setattr(forward, "ACTIVATION_BYTES", 1000)
    cached, cached_bytes = gradient_and_bytes_kept(model)
    torch.testing.assert_close(cached, whole)
    assert cached_bytes < whole_bytes / 10


@pytest.mark.parametrize(
    ("settings", "length"),
    [({"percentile": 50}, 53), ({"percentile": 50, "max_length": 20}, 20), ({"percentile": 100}, 128)],
)
def test_the_length_follows_the_percentile(model, settings, length):
    passages = ["word " * count for count in range(1, 102)]
    assert training_length(model, ["short"], passages, EncoderSettings(**settings)) == length
