"""Options and fixtures that all tests share."""

import gc
import os

import pytest

# Before any test imports ONNX Runtime, which would otherwise upload telemetry.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Without bytecode, every command that a test starts would spend a second on compiling meshc.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# As the commands have it. With PyTorch and JAX in the heap, collections took a tenth of the time.
gc.set_threshold(100_000)

pytest.register_assert_rewrite("support")


def pytest_addoption(parser):
    parser.addoption(
        "--update-goldens",
        action="store_true",
        help="rewrite the golden text files instead of comparing with them",
    )


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture
def golden(request):
    """Compares text with a committed file, which `make goldens` rewrites."""

    def compare(path, text):
        if request.config.getoption("--update-goldens"):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        assert text == path.read_text(encoding="utf-8"), "if this is intended, run `make goldens`"

    return compare
