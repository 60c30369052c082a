"""The exit statuses."""

from enum import IntEnum


class Exit(IntEnum):
    REGRESSION = 1
    ERROR = 2
    UNMEASURED = 3
    INTERRUPTED = 130
