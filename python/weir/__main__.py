"""The `weir` command, which the wheel carries inside its native module."""

import signal
import sys

from weir import _native


def main() -> int:
    # Python's handler only sets a flag, which nothing would read before the command ends.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["weir", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
