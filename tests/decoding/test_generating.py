"""Choosing tokens, serving several users, and text."""

import json

import numpy as np
import pytest

import meshc
from meshc.decoding import Sampling, Tokenizer
from meshc.errors import MeshcError
from meshc.frontends.checkpoint import open_checkpoint
from support.checkpoints import VOCABULARY, edit_json, greedy, last_logits, random_ids

CONTEXT = 48


@pytest.fixture(scope="module")
def decoder(llama):
    with meshc.compile_decoder(llama[0], batch=3, context=CONTEXT, chunk=32) as decoder:
        yield decoder


@pytest.fixture(scope="module")
def their_tokenizer(llama):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(llama[0])


def test_greedy_ids_equal_transformers(decoder, llama):
    prompts = [random_ids(33), random_ids(1, seed=1), random_ids(32, seed=2)]
    assert decoder.generate(prompts, 9) == [greedy(llama[1], ids, 9) for ids in prompts]


def test_a_user_ends_at_a_stop_token_while_another_goes_on(copy, llama):
    prompts = [random_ids(6), random_ids(9, seed=1)]
    first, second = (greedy(llama[1], ids, 8) for ids in prompts)
    stop = next(token for token in first[1:-1] if token not in second)
    edit_json(copy / "generation_config.json", eos_token_id=[2, stop])

    with meshc.compile_decoder(copy, batch=2, context=32) as decoder:
        assert decoder.generate(prompts, 8) == [first[: first.index(stop) + 1], second]


def test_generation_ends_with_the_context(decoder, llama):
    ids = random_ids(CONTEXT - 2)
    assert decoder.generate([ids], 20) == [greedy(llama[1], ids, 3)]
    assert decoder.generate([ids], None) == [greedy(llama[1], ids, 3)]
    with pytest.raises(MeshcError, match="user 0 has filled the context of 48"):
        decoder.step([5])


def test_one_user_starts_afresh_while_the_others_keep_their_caches(decoder, llama):
    kept, new = random_ids(20), random_ids(3, seed=1)
    decoder.prefill([kept, random_ids(40, seed=2)])
    decoder.step([None, 7])
    assert np.isnan(decoder.prefill([None, new])[0]).all()

    expected = [last_logits(llama[1], [*ids, 9]) for ids in (kept, new)]
    np.testing.assert_allclose(decoder.step([9, 9]), expected, atol=2e-4)
    assert decoder.lengths[:2] == [21, 4]


def test_a_failed_call_forgets_the_prompts_and_leaves_the_decoder_usable(llama, monkeypatch):
    ids = random_ids(5)
    with meshc.compile_decoder(llama[0], context=32) as decoder:
        decoder.prefill([ids])
        monkeypatch.setattr(decoder, "vocabulary", 1000)
        with pytest.raises(MeshcError, match="out of range"):
            decoder.step([999])
        with pytest.raises(MeshcError, match="no prompt to continue"):
            decoder.step([5])
        assert decoder.generate([ids], 3) == [greedy(llama[1], ids, 3)]


def test_only_token_ids_cross_pcie_unless_logits_are_asked_for(decoder):
    decoder.generate([random_ids(4)] * 3, 2)
    assert decoder.stats["pcie_bytes"] == 2 * 3 * 4
    decoder.step([5, 6, 7])
    assert decoder.stats["pcie_bytes"] == 2 * 3 * 4 + 3 * VOCABULARY * 4


def test_sampling_depends_on_the_seed_and_not_on_other_users(decoder):
    ids, options = random_ids(4), {"temperature": 1.5, "top_p": 0.95}
    (alone,) = decoder.generate([ids], 12, seed=1, **options)
    first, second = decoder.generate([ids, ids], 12, seed=1, **options)
    assert first == alone != second
    assert decoder.generate([ids], 12, seed=2, **options) != [alone]
    assert decoder.generate([ids], 12, top_p=1e-6) == decoder.generate([ids], 12, temperature=0)


def test_draws_follow_the_distribution_that_transformers_leaves():
    import torch
    from transformers import TemperatureLogitsWarper, TopPLogitsWarper

    logits = np.random.default_rng(0).normal(size=12).astype(np.float32)
    scores = TemperatureLogitsWarper(0.7)(None, torch.tensor(logits)[None])
    expected = TopPLogitsWarper(0.8)(None, scores).softmax(1)[0].numpy()

    sampling = Sampling(0.7, 0.8)
    generator = sampling.generator(0)
    shares = (
        np.bincount([sampling.draw(logits, generator) for _ in range(8000)], minlength=12) / 8000
    )
    assert ((shares > 0) == (expected > 0)).all()
    np.testing.assert_allclose(shares, expected, atol=0.02)


@pytest.mark.parametrize("chat", [False, True])
def test_text_equals_transformers(decoder, llama, their_tokenizer, chat):
    text, ids = "a <b> é", their_tokenizer("a <b> é").input_ids
    if chat:
        messages = [{"role": "user", "content": text}]
        ids = their_tokenizer.apply_chat_template(messages, add_generation_prompt=True).input_ids
        assert decoder.encode(messages) == ids
    assert decoder.encode(text, chat=chat) == ids

    start, whole = (
        their_tokenizer.decode(each, skip_special_tokens=True)
        for each in (ids, ids + greedy(llama[1], ids, 8))
    )
    assert decoder.generate([text], 8, chat=chat) == [whole.removeprefix(start)]


def test_tokens_that_only_the_tokenizers_settings_list_are_added(copy):
    from transformers import AutoTokenizer

    listed = {
        102: {"content": "<tool>", "special": False, "normalized": False, "rstrip": True},
        101: {"content": "<|turn|>", "special": True, "normalized": False},
        1: {"content": "<s>", "special": True, "normalized": False},
    }
    edit_json(copy / "tokenizer_config.json", added_tokens_decoder=listed)
    ours, theirs = Tokenizer(open_checkpoint(copy)), AutoTokenizer.from_pretrained(copy)

    ids = ours.encode(text := "a<|turn|>b<tool> c")
    assert ids == theirs(text).input_ids and {101, 102} <= set(ids)
    assert "".join(ours.continuation([], ids)) == theirs.decode(ids, skip_special_tokens=True)


def test_streamed_text_keeps_spaces_and_whole_characters(llama):
    tokenizer = Tokenizer(open_checkpoint(llama[0]))
    prompt, whole = tokenizer.encode("a"), tokenizer.encode("a café éééééé x y")
    pieces = list(tokenizer.continuation(prompt, whole[len(prompt) :]))
    assert pieces == list(" café éééééé x y")


@pytest.mark.parametrize("start", ["a", "a瓦片是什么"])
def test_streamed_text_keeps_characters_of_three_and_four_bytes(start, copy):
    """Llama 2's tokenizer spells rare characters in bytes, and a run of them is valid or not."""
    path = copy / "tokenizer.json"
    model = json.loads(path.read_text())["model"]
    model["vocab"] |= {f"<0x{byte:02X}>": VOCABULARY + byte for byte in range(128, 256)}
    edit_json(path, model=model)

    tokenizer, answer = Tokenizer(open_checkpoint(copy)), "矩阵的一小块 é😀😀é😀 x"
    prompt, whole = tokenizer.encode(start), tokenizer.encode(start + answer)
    assert list(tokenizer.continuation(prompt, whole[len(prompt) :])) == list(answer)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.prefill([[5] * 49]), "49 tokens, but the context holds 48.*--context"),
        (lambda d: d.prefill([[]]), "empty"),
        (lambda d: d.prefill(["a" * 5_000_000]), "characters, and the limit is 4,194,304"),
        (lambda d: d.prefill([5, 6]), "flat list of token ids"),
        (lambda d: d.prefill([[1.5]]), "whole number"),
        (lambda d: d.prefill([[5, VOCABULARY]]), "no token 101"),
        (lambda d: d.step([-1]), "no token -1"),
        (lambda d: d.prefill([[5]] * 4), "4 prompts for a batch of 3"),
        (lambda d: d.generate("Once"), "a list of prompts"),
        (lambda d: d.generate([[5]], 0), "max-new-tokens 0"),
        (lambda d: d.generate([[5]], temperature=-1), "temperature -1"),
        (lambda d: d.generate([[5]], top_p=0), "top-p 0"),
    ],
)
def test_bad_calls_are_refused_and_lose_no_cache(decoder, call, message):
    decoder.prefill([[5, 6]])
    with pytest.raises(MeshcError, match=message):
        call(decoder)
    assert decoder.lengths[0] == 2
