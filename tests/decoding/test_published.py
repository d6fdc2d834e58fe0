"""Greedy text from published checkpoints equals transformers'."""

import pytest

import meshc
from meshc.frontends.checkpoint import open_checkpoint
from support.checkpoints import greedy, load_reference

pytestmark = pytest.mark.download


@pytest.mark.parametrize(
    ("name", "target", "chat"),
    [
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "n300", True),
        ("openai-community/gpt2", "n150", False),
    ],
)
def test_greedy_text(name, target, chat):
    from transformers import AutoTokenizer

    prompt, tokenizer = "What is a tile?", AutoTokenizer.from_pretrained(name)
    with meshc.compile_decoder(f"hf:{name}", target=target, context=64, chunk=32) as decoder:
        (text,) = decoder.generate([prompt], 16, chat=chat)

    messages = [{"role": "user", "content": prompt}]
    encoded = (
        tokenizer.apply_chat_template(messages, add_generation_prompt=True)
        if chat
        else tokenizer(prompt)
    )
    answer = greedy(load_reference(open_checkpoint(f"hf:{name}").folder), encoded.input_ids, 16)
    assert text == tokenizer.decode(answer, skip_special_tokens=True)
