"""Stop a writer at its n-th change to the disk."""

import contextlib
import errno
import itertools
import os
from unittest import mock

CALLS = ("write", "rename", "replace", "link", "unlink", "rmdir", "mkdir", "truncate", "fsync")


class Killed(BaseException):
    pass


FAILURES = {
    "kill": Killed,
    "ctrl-c": KeyboardInterrupt,
    "full disk": lambda: OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
}


@contextlib.contextmanager
def interrupted(after, how="kill", only=CALLS):
    """The `after`-th change fails, a write halfway through. After a kill no clean-up works."""
    counter, state = itertools.count(), mock.Mock(fired=False)

    def guard(name, real):
        def call(*arguments, **options):
            if state.fired and how == "kill":
                raise Killed
            if name in only and next(counter) == after:
                state.fired = True
                if name == "write":
                    real(arguments[0], arguments[1][: len(arguments[1]) // 2])
                raise FAILURES[how]()
            return real(*arguments, **options)

        return call

    with contextlib.ExitStack() as stack:
        for name in CALLS:
            stack.enter_context(mock.patch.object(os, name, guard(name, getattr(os, name))))
        stack.enter_context(contextlib.suppress(Killed))
        yield state
