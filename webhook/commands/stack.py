"""Room to decode the deepest object that Kubernetes stores, 10,000 levels, and not much more."""

import os
import sys
lazy import resource

_PYTHON_FRAMES = 11_000
# Decoders recurse until the stack is used up. With less, a stored object could not be judged;
# with no limit, one review could take a gigabyte.
_STACK_BYTES = 8 * 2**20


def size_stack() -> None:
    """May start this process anew, as Python and its threads read the stack's size only then."""
    sys.setrecursionlimit(_PYTHON_FRAMES)
    if sys.platform != "linux":
        return
    _, most = before = resource.getrlimit(resource.RLIMIT_STACK)
    size = _STACK_BYTES if most == resource.RLIM_INFINITY else min(_STACK_BYTES, most)
    resource.setrlimit(resource.RLIMIT_STACK, (size, most))
    # Read back, since an emulator may ignore the change and we would restart forever.
    if resource.getrlimit(resource.RLIMIT_STACK) != before:
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
