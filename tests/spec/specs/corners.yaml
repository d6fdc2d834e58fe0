# The corners of the spec language that ops.yaml does not reach.
version: 1
package: corners
include: [colours.yaml]

dialects:
  paint:
    summary: "{% if prose %} stays prose {# always #}"
    layout: {interface: Surface, allowed: inks}

    counters:
      Traffic: {members: {packets: The packets sent., bytes: ""}}
    functions:
      sending_time:
        vectorised: true
        parameters: {traffic: Traffic, rate: float, is_slow: bool}
        returns: float
        let: {issuing: 2 * traffic.packets, streaming: "min(traffic.bytes / rate, 90.0)"}
        value: max(issuing, streaming) + (issuing if is_slow else 0.5)
      arithmetic:
        parameters: {a: int, b: int}
        returns: list<int>
        value: "[a // b, a % b, ceil_div(a, b), -a, abs(a - b), min(a, b), a - (b - 1), 2 * 65536 * 65536]"
      half_quotient:
        parameters: {a: int, b: int}
        returns: int
        value: a // b // 2
      quotient_rounded_up:
        parameters: {a: int, b: int}
        returns: int
        value: ceil_div(a, b)
      ratio:
        parameters: {a: float, b: int}
        returns: float
        value: max(abs(a), 0.5) / b - -a * 3
      pieces:
        parameters: {values: list<int>, start: int, stop: int}
        returns: list<list<int>>
        value: "[values[start:stop], values[:stop], sorted(values), [], [v for v in values if v != start]]"
      extremes:
        parameters: {values: list<int>, len: int}
        returns: list<int>
        value: "[min(values), max(values), sum(values), prod(values), values[len]]"
      filtered:
        parameters: {values: list<int>, unused: string}
        returns: bool
        value: all(6 // v > 1 for v in values if v != 1) != any(6 % v == 0 for v in values if v > 1)
      either:
        parameters: {first: optional<int>, second: optional<int>}
        returns: optional<int>
        value: first if first is not None else None if second == 0 else second + 1
      same:
        parameters: {a: Dye, b: optional<Dye>, surface: Surface}
        returns: bool
        value: a == b or (not a.wet) == (surface.threads > 1)
      mixes:
        parameters: {ink: Ink, name: string}
        returns: Ink
        value: ink & Ink.Yellow if Ink.Red in ink and name not in ["a", "{}"] else ink | Ink.Blue

    interfaces:
      Surface:
        queries:
          inks: {returns: Ink}
          area: {parameters: {scale: int}, returns: int}

    attributes:
      Picture:
        parameters:
          title: {type: string, default: no}
          surfaces: list<Surface>
          frame: optional<Surface>
          dye: {type: Dye, default: {shape: 08, inks: [red, blue], strength: .inf}}
          grid: {type: list<list<bool>>, default: [[true], []]}
          element: {type: element_type, default: bf16}
        checks:
          - require: frame is None or area(frame, 1) > 0
            message: '{{{title}}} */ "needs" a frame \ ??/ größer than {frame}, for {surfaces} in {grid}'
      Dye:
        parameters:
          shape: Shape
          inks: {type: Ink, default: []}
          strength: {type: float, default: 1e3}
          wet: {type: bool, default: false}
        checks:
          - require: strength >= 0
            message: "{self} has strength {strength} and shape {shape}"
      Canvas:
        parameters: {threads: int}
        implements:
          Surface: {inks: Ink.Yellow, area: threads * scale}
        tensor_checks:
          - require: len(shape) <= threads
            message: "{shape} of {element} is too much for {self}"
      Glass:
        implements:
          Surface: {inks: Ink.Blue, area: 0}

    ops:
      hang:
        effects: [write]
        operands:
          nail: {element: [i32, float], optional: true, layouts: yellow}
          signature: {shape: [n, 3]}
          tensor: {variadic: true, shape: [..., n]}
          hooks: {variadic: true, rank: 1}
        attributes:
          picture: Picture
          inferred: {type: optional<string>}
        checks:
          - require: n < 3 or nail.rank == 1
            message: "{n} rows need a nail"

      sum:
        traits: [pure]
        types: {T: [u8, f32]}
        operands:
          values: {element: T, variadic: true, shape: [..., n]}
        attributes:
          range: {type: int, default: 1}
        results:
          count: {element: i64, shape: [..., n, 2]}
          index: {element: T, shape: "range(range % 4)", layouts: [red, green]}

      clamp:
        traits: [pure, elementwise]
        operands:
          x: {element: f32, shape: [...]}
        attributes:
          min: float
          max: {type: float, default: .inf}
        results:
          result: {element: x.element, shape: [...]}
        formula: min(max(x, min), max) + (min < x <= max)

  gallery:
    attributes:
      Wall:
        parameters: {pictures: list<Picture>, shape: optional<Shape>}
    ops:
      sum:
        operands:
          wall: {layouts: white}
        attributes:
          plan: {type: Wall, default: {pictures: []}}
        checks:
          - require: wall.layout is None or area(wall.layout, 2) >= len(plan.pictures)
            message: the wall is full

  blank: {}
