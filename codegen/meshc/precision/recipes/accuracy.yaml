# Tenstorrent's `accuracy` recipe for decoders other than Llama 3, Mistral and Phi.
# The figures are those of tt-metal's models/tt_transformers. docs/guide/precision.md lists the departures.
version: 1
match: any  # Each family has only some of these modules.
default: {activations: bf16, weights: bfp8, state: bf16, fidelity: hifi2}
nodes:
  # Attention and its projections
  "*.self_attn": {weights: bf16, fidelity: hifi4}
  "*.attn": {weights: bf16, fidelity: hifi4}

  # Down projections
  "*.down_proj": {operands: bfp8}
  "*.mlp.c_proj": {operands: bfp8}
  "*.experts.w2": {operands: bfp8}
  "*.block_sparse_moe.output_linear": {operands: bfp8}

  # Routers, where a small error picks another expert
  "*.mlp.gate": {weights: bf16, fidelity: hifi4}
  "*.block_sparse_moe.gate": {weights: bf16, fidelity: hifi4}
  "*.block_sparse_moe.router": {weights: bf16, fidelity: hifi4}
