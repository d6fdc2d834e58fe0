# Tenstorrent's `accuracy` recipe for Llama 3, Mistral and Phi.
# The figures are those of tt-metal's models/tt_transformers. docs/guide/precision.md lists the departures.
version: 1
match: any  # Each family has only some of these modules.
default: {activations: bf16, weights: bfp8, state: bfp8, fidelity: hifi2}
nodes:
  # Prefill's attention takes four phases, and its projections two.
  "prefill/*.self_attn": {fidelity: hifi4}
  "prefill/*.self_attn.*_proj": {fidelity: hifi2}
  "prefill/*.attn": {fidelity: hifi4}
  "prefill/*.attn.c_*": {fidelity: hifi2}

  # Down projections
  "*.down_proj": {operands: bfp8}
  "*.mlp.c_proj": {operands: bfp8}
  "*.experts.w2": {operands: bfp8}
  "*.block_sparse_moe.output_linear": {operands: bfp8}

  # Routers, where a small error picks another expert
  "*.mlp.gate": {weights: bf16, fidelity: hifi4}
  "*.block_sparse_moe.gate": {weights: bf16, fidelity: hifi4}
  "*.block_sparse_moe.router": {weights: bf16, fidelity: hifi4}
