import shutil

import pytest

from support.checkpoints import write_checkpoint, write_tokenizer

TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}\n"
    "[{{ message.role }}]{{ message.content | tojson }}{{ eos_token }}{% endfor %}\n"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """A checkpoint in three shards with a tokenizer, and transformers' model of it."""
    folder = tmp_path_factory.mktemp("llama")
    model = write_checkpoint(folder, "llama", shard_size="150KB")
    write_tokenizer(folder, TEMPLATE)
    return folder, model


@pytest.fixture
def copy(llama, tmp_path):
    """That checkpoint, for a test to change."""
    return shutil.copytree(llama[0], tmp_path / "copy")
