"""The hooks on PyTorch."""
