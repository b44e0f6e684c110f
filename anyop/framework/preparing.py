"""The one lock under which models are optimised, plans are made and kernels are compiled.

That work is Python, so two threads would gain nothing by doing it at once. Calls on sizes that
already have a plan never take the lock.
"""

from __future__ import annotations

import os
from threading import RLock

preparing = RLock()

if hasattr(os, "register_at_fork"):  # a child must not inherit that work half done
    os.register_at_fork(
        before=preparing.acquire,
        after_in_parent=preparing.release,
        after_in_child=preparing.release,
    )
