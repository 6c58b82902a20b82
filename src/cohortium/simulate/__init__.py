"""Generators of synthetic data, after the papers' simulation settings."""
