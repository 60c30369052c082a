"""The guides' examples, run as a reader would run them."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

DOCS = Path(__file__).parent.parent / "docs"


@pytest.mark.parametrize(
    "guide", ["ci.md", "joint.md", "plugins.md", "python.md", "saved-models.md", "suites.md", "your-data.md"]
)
def test_the_examples_work(cli, guide):
    """A block whose first line is a comment with a file name is that file."""
    commands = 0
    for language, text in re.findall(r"```(\w+)\n(.*?)```", (DOCS / guide).read_text("utf-8"), re.DOTALL):
        if named := re.match(r"# (\S+\.\w+)\n", text):
            Path(named[1]).write_text(text, "utf-8")
        elif language == "python":
            exec(text, {})
            commands += 1
        elif language == "sh":
            for line in text.splitlines():
                program, command, *arguments = shlex.split(line)
                assert program == "crfbench"
                cli(shlex.join([command, *arguments]))
                commands += 1
    assert commands


def test_the_tables_of_the_docs_are_those_of_the_published_records():
    script = runpy.run_path(str(DOCS / "refresh.py"))
    texts = {page.name: page.read_text("utf-8") for page in script["PAGES"]}
    stale = [name for name, text in texts.items() if script["refreshed"](text) != text]
    assert not stale, "Run `make docs`."
    edited = texts["README.md"].replace(" ± ", "1 ± ")
    assert script["refreshed"](edited) != edited


def test_every_link_between_pages_leads_somewhere():
    for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")]:
        for target, _ in re.findall(r"\]\((?!https?:)([^)#]+)(#[^)]*)?\)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
