"""Finds valid and invalid arguments for everything in a spec, knowing nothing but their types.

Random values seldom pass a row of checks. So the search keeps samples for each place at which a
verifier has stopped, and mutates those.
"""

import math
import random
import traceback
from dataclasses import dataclass, replace
from functools import partial

from meshc.spec import lowering
from meshc.spec.types import (
    ELEMENT_TYPE,
    ELEMENTS,
    INT,
    INTS,
    TENSOR,
    ListType,
    Named,
    OptionalType,
)

ROUNDS = 200
MAX_ROUNDS = 20_000
SAMPLES_PER_OUTCOME = 6
VALID = "valid"

INTEGERS = [0, 0, 1, 1, 2, 2, 3, 4, 6, 32, 64, -1, -2, 2**31, 2**62, 2**63 - 1, 1 - 2**63]
FLOATS = [
    0.0,
    -0.0,
    1.0,
    -2.5,
    0.1,
    1e-4,
    1e-5,
    1.5e16,
    1e22,
    5e-324,
    math.inf,
    -math.inf,
    math.nan,
]
STRINGS = ["", "a", "none", "{}", 'say "hi" \\ \n', "größe €"]


@dataclass(frozen=True)
class Struct:
    """An attribute or a tensor type that nothing has checked yet."""

    type: object
    members: tuple


@dataclass(frozen=True)
class Sample:
    """One call of a generated function, and what Python made of it."""

    function: str
    types: tuple
    arguments: tuple
    outcome: object
    """VALID, or the lines of generated code that refused it."""

    value: object

    @property
    def is_valid(self):
        return self.outcome == VALID


class Sampler:
    def __init__(self, built, seed, hints=None):
        self.built = built
        self.hints = hints
        self.random = random.Random(seed)
        self.definitions, self.classes, self.valid = {}, {}, {}
        self.layout = None
        self.choose_theme()

        self.samples = {}
        for dialect in built.spec.dialects:
            self.sample_dialect(dialect)

    def sample_dialect(self, dialect):
        module = self.built.module(dialect.name)
        self.layout = dialect.layout and OptionalType(dialect.layout.interface.type)
        for definition in (*dialect.enums, *dialect.structures, *dialect.counters):
            self.definitions[definition.type] = definition
            self.classes[definition.type] = getattr(module, definition.name)

        for attribute in dialect.attributes:
            name = f"{dialect.name}::{attribute.name}::make"
            types = tuple(parameter.type for parameter in attribute.parameters)
            rows = self.table_rows(dialect, attribute.type)
            found = self.search(name, partial(self.construct, attribute.type), types, rows)
            self.valid[attribute.type] = [
                Struct(attribute.type, sample.arguments) for sample in found if sample.is_valid
            ]

        for function in lowering.free_functions(dialect):
            found = self.search_procedure(dialect, function)

            # Unlike a verifier, a function takes the validity of its attributes on trust.
            found[:] = [each for each in found if self.can_build(each.types, each.arguments)]

        for op in dialect.ops:
            inference, verifier = lowering.op_procedures(op)
            hints = self.hints(self, op) if self.hints else []
            inputs = [hint[: len(inference.parameters)] for hint in hints]
            inferred = self.search_procedure(dialect, inference, inputs)
            seeds = [self.with_results(op, sample) for sample in inferred if sample.is_valid]
            self.search_procedure(dialect, verifier, hints + seeds)

    def table_rows(self, dialect, type):
        """Valid members for an attribute whose checks chance would never pass."""
        module = self.built.module(dialect.name)
        return [
            self.unbuild(type, getattr(module, table.signature.name)(case)).members
            for table in dialect.tables
            if table.signature.returns == type
            for case in self.classes[table.signature.parameters[0].type]
        ]

    def search_procedure(self, dialect, procedure, seeds=()):
        function = getattr(self.built.module(dialect.name), procedure.name)
        types = tuple(parameter.type for parameter in procedure.parameters)
        name = f"{dialect.name}::{procedure.name}"
        samples = self.search(name, function, types, seeds)
        if types == (INT, INT):  # Random draws seldom meet the one quotient that overflows.
            samples.append(self.call(name, function, types, (-(2**63), -1)))
        return samples

    def search(self, name, function, types, seeds=()):
        by_outcome = {}

        for round in range(MAX_ROUNDS):
            # Some functions refuse nothing, so the hunt for a refusal ends sooner.
            if VALID in by_outcome and round >= ROUNDS * (1 if len(by_outcome) > 1 else 5):
                break

            self.choose_theme()
            if round < len(seeds):
                arguments = seeds[round]
            elif by_outcome and self.random.random() < 0.7:
                parent = self.random.choice(self.promising(by_outcome))
                arguments = self.mutate_one(types, parent.arguments)
            else:
                arguments = tuple(map(self.fresh, types))

            sample = self.call(name, function, types, arguments)
            kept = by_outcome.setdefault(sample.outcome, [])
            kept.append(sample)
            del kept[: -SAMPLES_PER_OUTCOME * (4 if sample.is_valid else 1)]

        self.samples[name] = [sample for kept in by_outcome.values() for sample in kept]
        return self.samples[name]

    def promising(self, by_outcome):
        """The samples of one outcome, and most often of the one that came furthest."""
        if self.random.random() < 0.3:
            return self.random.choice(list(by_outcome.values()))
        return by_outcome.get(VALID) or by_outcome[max(by_outcome)]

    def call(self, name, function, types, arguments):
        try:
            return Sample(
                name, types, arguments, VALID, function(*map(self.build, types, arguments))
            )
        except self.built.support.VerifyError as error:
            lines = tuple(line for _, line in traceback.walk_tb(error.__traceback__))
            return Sample(name, types, arguments, lines, str(error))

    def with_results(self, op, sample):
        types = (
            vars(sample.value).values() if len(op.results) > 1 else [sample.value] * len(op.results)
        )
        results = [
            (type.shape, type.element.value, None)[: 2 + bool(self.layout)] for type in types
        ]
        return (*sample.arguments, *(Struct(TENSOR, members) for members in results))

    # Values

    def choose_theme(self):
        """Most values of one sample agree, as those of valid ones must."""
        self.length = self.random.choice([0, 1, 1, 2, 2, 3])
        self.number = self.random.choice([0, 1, 1, 1, 2, 3, 32])
        self.element = self.random.choice(["f32", "i32", "bool", *ELEMENTS])
        self.loyalty = self.random.choice([0.5, 0.9, 0.97])

    def themed(self, usual, others):
        return usual if self.random.random() < self.loyalty else self.random.choice(others)

    def member_types(self, type):
        if type == TENSOR:
            return (INTS, ELEMENT_TYPE, *filter(None, [self.layout]))
        return tuple(parameter.type for parameter in self.definitions[type].parameters)

    def fresh(self, type):
        match type:
            case ListType(item):
                return tuple(self.fresh(item) for _ in range(self.themed(self.length, range(5))))
            case OptionalType(item):
                return None if self.random.random() < 0.6 else self.fresh(item)
            case Named(_, "enum"):
                return self.random.choice(self.definitions[type].cases).value
            case Named(_, "flags"):
                cases = self.definitions[type].cases
                return sum(case.value for case in cases if self.random.random() < self.loyalty)
            case Named(_, "interface"):
                return self.fresh(self.random.choice(self.definitions[type].implementers))
            case Named():
                return self.valid_attribute(type)
            case _ if type == TENSOR:
                return Struct(type, tuple(map(self.fresh, self.member_types(type))))

        return {
            "int": self.themed(self.number, INTEGERS),
            "float": self.themed(float(self.number), FLOATS),
            "element_type": self.themed(self.element, ELEMENTS),
            "bool": self.random.random() < 0.5,
        }.get(type.name, self.random.choice(STRINGS))

    def valid_attribute(self, type):
        value = Struct(type, tuple(map(self.fresh, self.member_types(type))))
        return value if self.can_build([type], [value]) else self.random.choice(self.valid[type])

    def can_build(self, types, values):
        try:
            list(map(self.build, types, values))
        except self.built.support.VerifyError:
            return False
        return True

    def mutate_one(self, types, values):
        if not values:
            return values

        index = self.random.randrange(len(values))
        return (*values[:index], self.mutate(types[index], values[index]), *values[index + 1 :])

    def mutate(self, type, value):
        # A layout stays valid, because Python cannot even pass on one that is not.
        if type == self.layout or self.random.random() < 0.3:
            return self.fresh(type)
        if isinstance(value, Struct):
            return replace(
                value, members=self.mutate_one(self.member_types(value.type), value.members)
            )
        if isinstance(type, ListType):
            return self.mutate_one([type.item] * len(value), value)
        return self.fresh(type)

    def build(self, type, value):
        """The Python form of a value."""
        match type, value:
            case _, None:
                return None
            case ListType(item), _:
                return tuple(self.build(item, each) for each in value)
            case OptionalType(item), _:
                return self.build(item, value)
            case _, Struct():
                members = map(self.build, self.member_types(value.type), value.members)
                return self.construct(value.type, *members)
            case Named(), _:
                return self.classes[type](value)
        return self.built.support.ElementType(value) if type.name == "element_type" else value

    def unbuild(self, type, value):
        match type:
            case ListType(item):
                return tuple(self.unbuild(item, each) for each in value)
            case Named(_, "attribute"):
                parameters = self.definitions[type].parameters
                members = (
                    self.unbuild(each.type, getattr(value, each.name)) for each in parameters
                )
                return Struct(type, tuple(members))
        return getattr(value, "value", value)

    def construct(self, type, *members):
        if type == TENSOR:
            return self.built.support.TensorType(*members)

        names = (parameter.name for parameter in self.definitions[type].parameters)
        return self.classes[type](**dict(zip(names, members, strict=True)))
