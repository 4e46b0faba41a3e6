"""Builds and tests the Linux bundle."""
