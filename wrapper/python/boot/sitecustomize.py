"""Makes a Python that runs under `jgm run` report on itself.

Every Python reads this file, 2.7 included. It steps aside for the
sitecustomize that it hides, and leaves sys.modules as that import does.
"""

import os
import sys

# Python 2 clears the globals of a module that nothing refers to.
_this = sys.modules.pop(__name__)
_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [_entry for _entry in sys.path if os.path.abspath(_entry) != _here]

try:
    # If there is none, site takes the ImportError to say just that.
    import sitecustomize  # noqa: F401
finally:
    if sys.version_info >= (3, 9):
        # Container images often turn bytecode off. Ours goes into jgm's own folder,
        # and without it each start would compile the package.
        _no_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, False
        try:
            from jobgpumonitor import _hooks

            _hooks.install()
        except Exception:
            pass
        finally:
            sys.dont_write_bytecode = _no_bytecode
