"""The encoders that read a plain graph.

Training calls some of their steps apart, and so meets the types below, which those steps return.
"""

from fewhop.core.graph.csr.hops import Hops
from fewhop.core.graph.csr.selection import MAX_MEMBERS, Members

__all__ = ["MAX_MEMBERS", "Hops", "Members"]
