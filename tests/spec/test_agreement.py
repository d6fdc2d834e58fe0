"""Python and C++ give the same verdict, message and value for everything in a spec."""

import struct
import subprocess
from dataclasses import is_dataclass
from pathlib import Path

import pytest

from meshc.spec.types import ELEMENTS, ListType, Named, OptionalType
from spec.hints import HINTS
from spec.sampling import Struct

pytestmark = pytest.mark.slow

TRAP_UNDEFINED = ["-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]


def encode(sampler, type, value):
    """The integers from which driver.h reads a value."""
    match type, value:
        case OptionalType(item), _:
            return [0] if value is None else [1, *encode(sampler, item, value)]
        case ListType(item), _:
            return [len(value), *encode_all(sampler, [item] * len(value), value)]
        case Named(_, "interface"), _:
            index = sampler.definitions[type].implementers.index(value.type)
            return [index, *encode(sampler, value.type, value)]
        case _, Struct():
            return encode_all(sampler, sampler.member_types(type), value.members)
        case _, float():
            return struct.unpack("q", struct.pack("d", value))
        case _, str() if type.name == "element_type":
            return [ELEMENTS.index(value)]
        case _, str():
            return [len(value.encode()), *value.encode()]
    return [int(value)]


def encode_all(sampler, types, values):
    pairs = zip(types, values, strict=True)
    return [number for type, value in pairs for number in encode(sampler, type, value)]


def reader(name, members):
    values = ", ".join(f"driver::read<decltype({name}::{member})>()" for member in members)
    return (
        f"template <> struct driver::Reader<{name}> "
        f"{{ static {name} read() {{ return {{{values}}}; }} }};"
    )


def driver_source(sampler):
    lines = [f'#include "{Path(__file__).with_name("driver.h")}"']

    for dialect in sampler.built.spec.dialects:
        lines.append(f'#include "{dialect.name}/verifiers.h"')
        for attribute in (*dialect.attributes, *dialect.counters):
            members = [parameter.name for parameter in attribute.parameters]
            lines.append(reader(f"{dialect.name}::{attribute.name}", members))

        if dialect.defines_tensor_type:
            members = ["shape", "element", "layout"][: 2 + bool(dialect.layout)]
            lines.append(reader(f"{dialect.name}::TensorType", members))

        for op in (op for op in dialect.ops if len(op.results) > 1):
            types = ", ".join(f"types.{result.name}" for result in op.results)
            lines.append(
                f"namespace {dialect.name} {{ std::string to_string(const {op.name}Types& types) "
                f"{{ return to_string(std::vector{{{types}}}); }} }}"
            )

    table = [f'{{"{name}", [] {{ return driver::call({name}); }}}},' for name in sampler.samples]
    return "\n".join([*lines, "int main() { driver::serve({", *table, "}); }"])


def answer_of(sample, support):
    def shown(value):
        if isinstance(value, support.TensorType):
            sizes = "".join(f"{size}x" for size in value.shape)
            return f"tensor<{sizes}{value.element}>"
        if is_dataclass(value) and not isinstance(value, support.Record):
            return tuple(map(shown, vars(value).values()))
        return value

    return f"{'valid' if sample.is_valid else 'invalid'}: {support.to_string(shown(sample.value))}"


def test_the_search_finds_valid_and_invalid_arguments_for_every_op_and_attribute(sampler):
    def verdicts(name):
        return {sample.is_valid for sample in sampler.samples[name]}

    for dialect in sampler.built.spec.dialects:
        for op in dialect.ops:
            assert verdicts(f"{dialect.name}::infer_{op.mnemonic}") == {True, False}, op.mnemonic
            assert verdicts(f"{dialect.name}::verify_{op.mnemonic}") == {True, False}, op.mnemonic

        for attribute in dialect.attributes:
            wanted = {True, False} if attribute.checks else {True}
            assert verdicts(f"{dialect.name}::{attribute.name}::make") >= wanted, attribute.name


def test_the_search_gets_as_far_as_the_late_checks(sampler):
    for mnemonic, _, complaint in HINTS if sampler.hints else ():
        samples = sampler.samples[f"meshc::verify_{mnemonic}"]
        if complaint:
            assert any(complaint in str(sample.value) for sample in samples), (mnemonic, complaint)


def test_python_and_cpp_agree_on_every_sample(sampler, tmp_path):
    built = sampler.built
    samples = [sample for found in sampler.samples.values() for sample in found]
    sources = built.sources("enums", "attributes", "verifiers")
    # As one file, the headers are compiled only once.
    text = "".join(f'#include "{source}"\n' for source in sources) + driver_source(sampler)
    driver = built.compile(text, tmp_path / "driver", *TRAP_UNDEFINED)

    calls = [
        " ".join(map(str, [each.function, *encode_all(sampler, each.types, each.arguments)]))
        for each in samples
    ]
    output = subprocess.run(
        [driver], input="\n".join(calls).encode(), capture_output=True, check=True
    )

    for sample, answer in zip(samples, output.stdout.decode().split("\0")[:-1], strict=True):
        assert answer == answer_of(sample, built.support), sample
