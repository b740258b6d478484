"""Devices, tensors, random numbers, errors and safe writing."""
