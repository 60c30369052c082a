"""The words of an ARFF line. As in Weka, commas and white space both separate them."""

import re

_QUOTED = re.compile(r"""'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*["]""")
_TOKEN = re.compile(
    rf"""
      {_QUOTED.pattern}
    | [^\s,{{}}%'"][^\s,{{}}%]*   # a bare word
    | [{{}}]
    | [%'"].*                     # a comment, or a quote that never closes
    """,
    re.VERBOSE,
)
_SPECIAL = re.compile(r"""[%'"]""")
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}


class Malformed(Exception):
    """What is wrong with one line. The reader adds the file and the line number."""


def tokens(line: str) -> list[str]:
    """The words and braces before any comment. Quotes stay on, so that `'?'` differs from `?`."""
    if not _SPECIAL.search(line):
        return line.replace(",", " ").replace("{", " { ").replace("}", " } ").split()
    found = _TOKEN.findall(line)
    if found[-1].startswith("%"):
        return found[:-1]
    if found[-1][0] in "'\"" and not _QUOTED.fullmatch(found[-1]):
        raise Malformed(f"The quote that opens {excerpt(found[-1])} is never closed.")
    return found


def unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return _ESCAPE.sub(lambda match: _ESCAPED.get(match[1], match[1]), token[1:-1])


def excerpt(text: str) -> str:
    """The start of a user's text, quoted for a message."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")
