"""Every op and attribute survives printing and parsing."""

from io import StringIO

import pytest
from xdsl.context import Context
from xdsl.dialects import builtin, func
from xdsl.ir import Block, Region
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError

from meshc_dialects import meshc as ops


def context_of(*dialects):
    context = Context()
    for dialect in (builtin.Builtin, func.Func, *dialects):
        context.load_dialect(dialect)
    return context


def sampler_context(sampler):
    built = sampler.built
    return context_of(*(built.module(dialect.name).DIALECT for dialect in built.spec.dialects))


def printed(op, **options):
    stream = StringIO()
    Printer(stream, **options).print_op(op)
    return stream.getvalue()


def function_around(sampler, op_class, sample, node):
    """A function that holds just the op of a valid sample."""
    support, definition, block = sampler.built.support, op_class.definition, Block()

    def argument(type):
        if isinstance(type, tuple):
            return tuple(map(argument, type))
        return type and block.insert_arg(support.to_xdsl(type), len(block.args))

    values = iter(map(sampler.build, sample.types, sample.arguments))
    operands = [argument(next(values)) for _ in definition.operands]
    attributes = {attribute.name: next(values) for attribute in definition.attributes}
    op = op_class(*operands, **attributes, node=node, layouts=[type.layout for type in values])

    block.add_ops([op, func.ReturnOp()])
    return func.FuncOp("main", (block.arg_types, []), Region(block))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("node", "options"),
    [('/größe/"fc" \\1', {}), ("fc1", {"print_generic_format": True, "print_debuginfo": True})],
)
def test_every_op_survives(sampler, node, options):
    context = sampler_context(sampler)

    for dialect in sampler.built.spec.dialects:
        for mnemonic, op_class in sampler.built.module(dialect.name).OPS.items():
            samples = sampler.samples[f"{dialect.name}::verify_{mnemonic}"]

            for sample in [each for each in samples if each.is_valid][-8:]:
                function = function_around(sampler, op_class, sample, node)
                parsed = Parser(context, printed(function, **options)).parse_op()
                parsed.verify()

                assert parsed.is_structurally_equivalent(function)
                assert parsed.body.block.first_op.node == node
                assert printed(parsed) == printed(function)


@pytest.mark.slow
def test_every_attribute_survives(sampler):
    context = sampler_context(sampler)

    for dialect in sampler.built.spec.dialects:
        for attribute in dialect.attributes:
            wrapper = getattr(sampler.built.module(dialect.name), f"{attribute.name}Attr")

            for value in sampler.valid[attribute.type]:
                original = wrapper(sampler.build(attribute.type, value))
                assert Parser(context, str(original)).parse_attribute() == original


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("#meshc.grid<rows = 1>", "'columns' is missing"),
        ("#meshc.grid<rows = 1, cols = 2>", "unexpected 'cols'; expected columns"),
        ("#meshc.grid<rows = 1, rows = 2>", "unexpected 'rows'"),
        ("#meshc.grid<rows = 0, columns = 2>", "this one is 0x2"),
        ("#meshc.grid<rows = 99999999999999999999, columns = 2>", "does not fit in 64 bits"),
        ("#meshc.tile_layout<space = sram>", "'sram' is no MemorySpace"),
    ],
)
def test_wrong_text_is_a_parse_error(text, complaint):
    with pytest.raises(ParseError) as caught:
        Parser(context_of(ops.DIALECT), text).parse_attribute()

    assert complaint in str(caught.value)
