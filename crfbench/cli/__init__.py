"""The command line. Each command parses, calls and prints, and imports its work only when it runs."""

import atexit
import gc
import sys
import traceback
from contextlib import suppress

from crfbench.cli.status import Exit
from crfbench.cli.streams import standard_streams


def main() -> None:
    gc.set_threshold(200_000)  # Imports and records make many objects and few cycles.
    atexit.register(gc.freeze)  # Nor is there any need to look for cycles on the way out.
    with standard_streams():
        try:
            from crfbench.cli.app import app

            app(prog_name="crfbench")
        except Exception:  # Python would exit with 1, which means a regression.
            with suppress(OSError):
                traceback.print_exc()
            sys.exit(Exit.ERROR)
