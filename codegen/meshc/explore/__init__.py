"""Searches over many compilations of one model."""
