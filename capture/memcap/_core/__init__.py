"""What every hook stands on. Nothing here imports a hook, and importing it imports no PyTorch."""
