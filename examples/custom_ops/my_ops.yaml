# Two ops for ONNX nodes of the domain com.example. docs/guide/custom-ops.md explains them.
version: 1

dialects:
  example:
    domain: com.example
    ops:
      snake:
        summary: A periodic activation.
        family: unary_float
        attributes:
          alpha: {type: float, default: 1}
        formula: x + sin(alpha * x) * sin(alpha * x) / alpha
        checks:
          - {require: alpha > 0, message: "alpha must be positive, not {alpha}"}

      unit_rows:
        summary: Scales each row to length 1.
        family: along_rows
        attributes:
          epsilon: float
        flops: 3
        kernel: unit_rows.cpp
