import functools
import shutil
import zipfile
from http.server import SimpleHTTPRequestHandler

import pytest
import torch
import transformers as tf

from searchfit_core import devices as hardware
from searchfit_core.errors import SearchfitError
from searchfit_core.models import checkpoints
from sqg.generation.models import load_generator
from sqg.generators import gpt2 as opensearch_gpt2
from sqg.generators import local
from sqg.generators.engines import CTranslate2Engine, TorchEngine, sample_in_batches
from sqg.generators.gpt2 import GeneratorCheckpoint, smooth_output_layer
from sqg.generators.local import LocalGenerator
from sqg.generators.settings import GenerateSettings
from tests.tiny_generators import GPT2_TOKENIZER, gpt2, serving

SUBJECTS = {
    "Everest": "Mount Everest is the highest mountain on Earth. Everest was first climbed in 1953.",
    "penicillin": "Alexander Fleming discovered penicillin in 1928. Penicillin kills bacteria by breaking "
    "their cell walls, and penicillin is still the usual treatment for strep throat.",
    "Danube": "The Danube flows into the Black Sea.",
}
T5 = "google/flan-t5-small"
# One seed gives other samples on another processor, so there must be too many for all to miss the subject.
MANY = {"queries_per_passage": 24, "query_tokens": 16}


def generator(**settings):
    return load_generator(GenerateSettings(**{"generator": T5} | settings), 0, "cpu")


def assert_on_subject(write):
    for own, queries in zip(SUBJECTS, write(list(SUBJECTS.values())), strict=True):
        text = " ".join(query.query for query in queries).lower()
        assert [subject for subject in SUBJECTS if subject.lower() in text] == [own]


def test_the_default_generator_asks_about_each_passage_on_both_engines(monkeypatch):
    fast = generator(**MANY)
    assert isinstance(fast._engine, CTranslate2Engine)
    assert_on_subject(fast)
    monkeypatch.setattr(local, "ctranslate2_runs_on", lambda device: False)
    assert_on_subject(generator(**MANY))


def test_a_chat_model_asks_about_each_passage():
    assert_on_subject(generator(generator="HuggingFaceTB/SmolLM2-135M-Instruct", **MANY))


def test_a_converted_hub_model_needs_no_hub_again(tiny_gpt2, monkeypatch):
    monkeypatch.setattr(GeneratorCheckpoint, "source", lambda self: tiny_gpt2)
    first = generator(generator="on/hub", query_tokens=4)(["the tide"])
    monkeypatch.setattr(GeneratorCheckpoint, "source", lambda self: pytest.fail("The hub was asked."))
    LocalGenerator.check(GenerateSettings(generator="on/hub"))
    assert generator(generator="on/hub", query_tokens=4)(["the tide"]) == first


def test_sharing_a_prompt_gives_what_reading_it_alone_gives():
    model, prompts = gpt2(), [[5, 6, 7, 8, 9], [10, 11], [12, 13, 14]]
    for weight in model.transformer.h.parameters():
        torch.nn.init.normal_(weight)  # So that the whole prompt matters, and not just its last token.
    settings = GenerateSettings(sampling_top_k=1, queries_per_passage=2, query_tokens=5)
    for prompt, samples in zip(prompts, TorchEngine(model, [50256], settings)(prompts, 0), strict=True):
        alone = model.generate(torch.tensor([prompt]), max_new_tokens=5, pad_token_id=0)[0, len(prompt) :]
        assert [sample.tokens for sample in samples] == [alone.tolist()] * 2


def test_probabilities_are_the_models_own_in_a_batch_of_uneven_prompts(tiny_gpt2):
    engine, prompts = generator(generator=tiny_gpt2, query_tokens=3)._engine, [[5, 6], [7, 8, 9, 10]]
    for prompt, samples in zip(prompts, engine(prompts, 0), strict=True):
        for tokens, probability in samples:
            logits = gpt2()(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1]
            assert len(tokens) == 3
            assert probability / logits.softmax(1)[range(3), tokens].prod().item() == pytest.approx(
                1, abs=0.15
            )


def test_smoothing_tames_an_outsized_activation_and_keeps_the_probabilities():
    model, ids = gpt2(), torch.tensor([[5, 6, 7]])
    model.transformer.ln_f.bias.data[0] = 200
    before = model(ids).logits.log_softmax(2)
    smooth_output_layer(model, tf.AutoTokenizer.from_pretrained(GPT2_TOKENIZER))
    assert model.transformer(ids).last_hidden_state.abs().max() < 5
    torch.testing.assert_close(model(ids).logits.log_softmax(2), before, atol=1e-3, rtol=0)


@pytest.mark.parametrize("rows", [2, 5, 100])
def test_batches_respect_their_size_and_return_to_the_given_order(rows):
    def sample(batch, count):
        assert len(batch) * count <= rows
        assert len(batch[0]) - len(batch[-1]) <= 2
        return [[prompt] * count for prompt in batch]

    prompts = [[n] * (n * 5 % 9 + 1) for n in range(12)]
    settings = GenerateSettings(queries_per_passage=5, generation_batch_size=rows)
    assert sample_in_batches(prompts, sample, settings, "cpu", spread=2) == [
        [prompt] * 5 for prompt in prompts
    ]


def test_an_architecture_that_ctranslate2_lacks_runs_on_transformers(tmp_path):
    config = tf.GPTNeoConfig(hidden_size=16, num_layers=1, num_heads=2, attention_types=[[["global"], 1]])
    tf.GPTNeoForCausalLM(config).save_pretrained(tmp_path)
    tf.AutoTokenizer.from_pretrained(GPT2_TOKENIZER).save_pretrained(tmp_path)
    with pytest.raises(SearchfitError, match="train-generator"):
        LocalGenerator.check(GenerateSettings(generator=str(tmp_path)))
    write = generator(generator=str(tmp_path), prompt="{passage} Question:", query_tokens=3)
    assert isinstance(write._engine, TorchEngine)
    assert [len(queries) for queries in write(["a keel", "the long harbour wall"])] == [3, 3]


def test_a_gpu_without_the_right_cublas_is_left_to_transformers(monkeypatch):
    monkeypatch.setattr(hardware, "CUBLAS", "libcublas.so.absent")
    monkeypatch.setattr(hardware.ctranslate2, "get_cuda_device_count", lambda: 1)
    assert not hardware.ctranslate2_runs_on("cuda:0")
    with pytest.raises(SearchfitError, match="--device"):
        hardware.resolve_device("cuda:99")


def test_the_default_t5_bears_the_float16_of_an_older_gpu():
    """Its activations pass float16's range, so this relies on transformers keeping one layer in float32."""
    checkpoint = GeneratorCheckpoint(T5)
    inputs = checkpoint.tokenizer(SUBJECTS["Danube"], text_target="Where does it flow?", return_tensors="pt")
    with torch.inference_mode():
        exact, half = (
            checkpoint.load(tf.AutoModelForSeq2SeqLM, dtype)(**inputs).logits.float().softmax(-1)
            for dtype in (torch.float32, torch.float16)
        )
    torch.testing.assert_close(half, exact, atol=0.02, rtol=0)


def test_a_long_passage_is_cut_and_one_that_spells_the_marker_stays_text(tiny_gpt2):
    settings = GenerateSettings(generator_tokens=512, query_tokens=25)
    long, sly = local.prompt_for(GeneratorCheckpoint(tiny_gpt2), settings).encode(
        ["word " * 2000, "a QRY: b <|endoftext|>"]
    )
    assert len(long) == 128 - 25
    for ids in (long, sly):
        assert [ids[0], *ids[-3:]] == [50257, 220, 50259, 220]
        assert max(ids[1:-3]) < 50256


@pytest.mark.parametrize(
    ("change", "flag"), [("language", "--language"), ("example_queries", "--example-queries")]
)
def test_instructions_that_the_model_would_never_see_are_refused(tiny_gpt2, change, flag):
    with pytest.raises(SearchfitError, match=flag):
        LocalGenerator.check(GenerateSettings(generator=tiny_gpt2, **{change: "German"}))


def test_damaged_weights_are_a_clear_error(tiny_gpt2, tmp_path):
    shutil.copytree(tiny_gpt2, tmp_path / "model")
    (tmp_path / "model" / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(SearchfitError, match="--generator"):
        generator(generator=str(tmp_path / "model"))


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A folder that is served in place of OpenSearch's, with a small GPT-2 packed the same way."""
    gpt2().config.save_pretrained(tmp_path)
    with (
        zipfile.ZipFile(tmp_path / "GPT2_xl_sqg.zip", "w") as packed,
        packed.open("pytorch_model.bin", "w") as file,
    ):
        torch.save(gpt2().state_dict(), file)
    monkeypatch.setattr(checkpoints.platformdirs, "user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.setattr(opensearch_gpt2, "GPT2_TOKENIZER", GPT2_TOKENIZER)
    with serving(functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)) as url:
        monkeypatch.setattr(opensearch_gpt2, "PUBLISHED_URL", url)
        yield tmp_path


def test_the_published_generator_is_downloaded_once_and_gets_its_tokenizer(published, tiny_gpt2):
    expected = generator(generator=tiny_gpt2, query_tokens=4)(["the tide"])
    write = generator(generator="opensearch-gpt2-xl", query_tokens=4)
    assert write._tokenizer.convert_tokens_to_ids(["<|startoftext|>", "<|pad|>", "QRY:"]) == [
        50257,
        50258,
        50259,
    ]
    assert write(["the tide"]) == expected
    (published / "GPT2_xl_sqg.zip").unlink()
    assert generator(generator="opensearch-gpt2-xl", query_tokens=4)(["the tide"]) == expected


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "GPT2_xl_sqg.zip").unlink(), "404"),
        (lambda folder: (folder / "GPT2_xl_sqg.zip").write_text("<html>"), "not a zip"),
        (lambda folder: zipfile.ZipFile(folder / "GPT2_xl_sqg.zip", "w").close(), "no weights"),
        (lambda folder: gpt2(vocabulary=50257).config.save_pretrained(folder), "50257 tokens"),
    ],
)
def test_a_bad_download_is_explained_and_not_kept(published, damage, message):
    damage(published)
    with pytest.raises(SearchfitError, match=message):
        generator(generator="opensearch-gpt2-xl")
    assert not [path for path in (published / "cache" / "models").iterdir() if path.is_dir()]
