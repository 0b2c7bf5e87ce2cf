"""The default hooks, under the names by which a configuration lists them."""

from memcap._hooks.profiling.builtin import identity, pack, post_forward, pre_forward, reset_state

__all__ = ["identity", "pack", "post_forward", "pre_forward", "reset_state"]
