"""The stages of ``check_gpu.py``."""
