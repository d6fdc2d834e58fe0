"""The manual's options, links and limits are the product's."""

import re

import pytest

from docs.pages import PAGES
from meshc.cli import main
from meshc.decoding.text import MOST_PROMPT_CHARACTERS
from meshc.frontends.checkpoint import config, model, settings
from meshc.frontends.checkpoint.files import MOST_TEXT_BYTES
from meshc.frontends.common import limits
from meshc.frontends.onnx import source
from meshc.precision.reader import MOST_PATTERNS
from meshc.spec import yaml_reader
from meshc.spec.loading import files, syntax
from meshc.targets import chip, mesh, values
from support.programs import REPOSITORY

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_of(page):
    return page.read_text(encoding="utf-8")


def options_of(command):
    return {"--help", *(flag for each in command.params for flag in each.opts if flag[0] == "-")}


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_every_option_that_is_shown_exists(page):
    for name, rest in re.findall(
        r"(?:^ *|`|\$ )meshc (\w+)([^`#\n]*)", text_of(page), re.MULTILINE
    ):
        if flags := set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", rest)):
            assert flags <= options_of(main.commands[name]), f"meshc {name}{rest}"


def test_every_command_and_option_is_in_the_manual():
    manual = "".join(map(text_of, PAGES))

    for name, command in main.commands.items():
        assert f"meshc {name}" in manual
        for spellings in (each.opts for each in command.params if each.opts[0].startswith("-")):
            assert any(flag in manual for flag in spellings), f"meshc {name} {spellings}"


@each_page
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"^```(?s:.*?)^```|`[^`\n]*`", "", text_of(page), flags=re.MULTILINE)

    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_index_names_every_page():
    index = REPOSITORY / "docs" / "README.md"
    named = {index.parent / path for path in re.findall(r"\]\(([^)#]+)", text_of(index))}

    assert set(index.parent.rglob("*.md")) - named == {index}


def test_the_manual_stays_short():
    """No longer than that of 0.1.0. To add a subject, tighten another."""
    pages = (REPOSITORY / "docs").rglob("*.md")
    written = [text for text in map(text_of, pages) if "Do not edit." not in text[:80]]

    assert sum(len(text.split()) for text in written) <= 26_643


def test_the_table_of_limits_has_the_values_that_are_enforced():
    table = (
        text_of(REPOSITORY / "docs" / "reference" / "files.md")
        .partition("## Limits")[2]
        .partition("##")[0]
    )
    documented = [int(each.replace(",", "")) for each in re.findall(r"([\d,]+) \|\n", table)]

    assert documented == [
        *(limits.MAX_NODES, limits.MAX_TRIPS, limits.MAX_NESTING, limits.MAX_REGIONS),
        *(limits.MAX_RANK, limits.MAX_TABLE_SIZE, source.MAX_FILE_BYTES, limits.MAX_BRACKETS),
        *(limits.MAX_MLIR_BYTES, limits.MAX_JSON_BYTES),
        *(config.MOST_LAYERS, config.MOST_EXPERTS, config.MOST_HEADS, config.MOST_HEAD_SIZE),
        settings.MOST_SIZE,
        *(config.MOST_PARAMETERS, MOST_TEXT_BYTES, MOST_PROMPT_CHARACTERS, model.MOST_CHUNKS),
        MOST_PATTERNS,
        *(yaml_reader.MAX_FILE_BYTES, yaml_reader.MAX_VALUES, yaml_reader.MAX_DEPTH),
        *(files.MAX_INCLUDE_DEPTH, syntax.MAX_DEPTH),
        *(values.LARGEST_SIDE, chip.MOST_BANKS, mesh.LONGEST_SIDE),
    ]
