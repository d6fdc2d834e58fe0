"""Tenstorrent's fused ops, which TTIR and tt-xla's StableHLO spell in two ways."""
