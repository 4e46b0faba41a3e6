"""Tensors + devices + options -> what goes where. Pure."""
