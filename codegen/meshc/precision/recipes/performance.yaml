# Tenstorrent's `performance` recipe for decoders.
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

  # Gate and up projections
  "*.gate_proj": {weights: bfp4, fidelity: lofi}
  "*.up_proj": {weights: bfp4, fidelity: lofi}
  "*.gate_up_proj": {weights: bfp4, fidelity: lofi}
  "*.mlp.c_fc": {weights: bfp4, fidelity: lofi}
  "*.experts.w1": {weights: bfp4, fidelity: lofi}
  "*.experts.w3": {weights: bfp4, fidelity: lofi}
  "*.block_sparse_moe.input_linear": {weights: bfp4, fidelity: lofi}

  # Down projections
  "*.down_proj": {operands: bfp8}
  "*.mlp.c_proj": {operands: bfp8}
  "*.experts.w2": {operands: bfp8}
  "*.block_sparse_moe.output_linear": {operands: bfp8}

  # Routers, where a small error picks another expert
  "*.mlp.gate": {weights: bf16, fidelity: hifi4}
  "*.block_sparse_moe.gate": {weights: bf16, fidelity: hifi4}
  "*.block_sparse_moe.router": {weights: bf16, fidelity: hifi4}
