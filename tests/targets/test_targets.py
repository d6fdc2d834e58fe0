import re

import pytest
from click.testing import CliRunner

from meshc import MeshcError
from meshc.cli.targets import command
from meshc.targets import Quirk, load_target, target_file, target_names
from meshc_dialects.meshc import Grid

N150 = target_file("n150").read_text()


def edited(**values):
    """The n150 file with other values for some keys."""
    text = N150
    for key, value in values.items():
        rest = r"[^\n]*\n[^\n]*\n[^\n]*" if key == "dram_banks" else r"[^\n]*"
        text, count = re.subn(rf"(?m)^( *){key}:{rest}", rf"\g<1>{key}: {value}", text)
        assert count == 1
    return text


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        path = tmp_path / "mine.yaml"
        path.write_bytes(text.encode(encoding))
        return load_target(path)

    return load


@pytest.mark.parametrize(
    ("name", "grid", "l1_bytes", "banks", "bank_bytes", "noc"),
    [
        ("n150", (8, 8), 1_499_136, 12, 1 << 30, (12, 10)),
        ("p150", (10, 11), 1_572_864, 8, 4_278_190_080, (12, 17)),
        ("p100", (10, 11), 1_572_864, 7, 4_278_190_080, (12, 17)),
        ("p150x4", (10, 11), 1_572_864, 8, 4_278_190_080, (12, 17)),
    ],
)
def test_built_in_targets_have_the_published_figures(name, grid, l1_bytes, banks, bank_bytes, noc):
    chip = load_target(name).chip

    assert (chip.grid.rows, chip.grid.columns) == grid
    assert (chip.noc.rows, chip.noc.columns) == noc
    assert (chip.l1_bytes, len(chip.dram_banks), chip.dram_bank_bytes) == (
        l1_bytes,
        banks,
        bank_bytes,
    )


@pytest.mark.parametrize("name", target_names())
def test_a_printed_target_loads_as_the_same_target(name, load):
    assert load(CliRunner().invoke(command, [name]).output) == load_target(name)
    assert name in CliRunner().invoke(command, []).output


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_files_saved_on_windows_load(encoding, load):
    assert load(N150.replace("\n", "\r\n"), encoding) == load_target("n150")


def test_letter_case_does_not_matter(load):
    assert load(N150.upper()).chip == load_target("N150").chip


def test_anchors_and_merge_keys_work(load):
    text = edited(dram_bank_gb_per_s="&rate 20", pcie_gb_per_s="*rate")
    chip = load(text.replace("  alignment: 32", "  <<: {alignment: 64, grid: 1x1}")).chip

    assert (chip.pcie_gb_per_s, chip.alignment, chip.grid.rows) == (20, 64, 8)


@pytest.mark.parametrize(
    "size", ["1.5 MiB", "1.5mib", "1536 Ki", "1572864", "1_572_864", "1,572,864", "0x180000"]
)
def test_sizes_may_be_spelled_in_many_ways(size, load):
    assert load(edited(l1_bytes=size)).chip.l1_bytes == 1_572_864


@pytest.mark.parametrize("grid", ["4x6", "4 X 6", "[4, 6]", "{columns: 6, rows: 4}"])
def test_grids_may_be_spelled_in_many_ways(grid, load):
    assert load(edited(grid=grid)).chip.grid == Grid(rows=4, columns=6)


@pytest.mark.parametrize("changes", [{}, {"dram_banks": 5}])
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (10, 8), (16, 16), (3, 40)])
def test_any_grid_gets_network_positions_of_its_own(rows, columns, changes, load):
    chip = load(edited(grid=f"{rows}x{columns}", **changes)).chip

    cores = {(x, y) for x in chip.core_xs for y in chip.core_ys}
    others = {(node.x, node.y) for node in (*chip.dram_banks, chip.pcie)}
    assert len(cores) == rows * columns and cores.isdisjoint(others)
    assert len(chip.dram_banks) == changes.get("dram_banks", 12)
    assert all(x < chip.noc.columns and y < chip.noc.rows for x, y in cores | others)


def test_most_chips_of_a_galaxy_have_one_of_a_cards_16_pcie_lanes():
    assert load_target("galaxy").chip.pcie_gb_per_s == load_target("n150").chip.pcie_gb_per_s / 16


def test_quirks_and_formats_are_read(load):
    target = load(edited(quirks="[single_step_layout_changes]", formats="[bfp8, BF16]"))

    assert target.quirks == {Quirk.SINGLE_STEP_LAYOUT_CHANGES}
    assert target.formats == ("bfp8", "bf16")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("version", "2", "upgrade meshc"),
        ("grid", "0x8", "try 1x8"),
        ("grid", "64", "such as 8x8"),
        ("l1_bytes", "1.5 MB", "write 1.5 MiB"),
        ("l1_bytes", "1.5", "add a unit"),
        ("l1_bytes", "1,5 MiB", "is not a size"),
        ("l1_bytes", "-4", "is not a size"),
        ("l1_bytes", "", "is not a size"),
        ("l1_bytes", "64 KiB", "larger than 103712, or lower the reserve"),
        ("alignment", "48", "try 64"),
        ("clock_ghz", ".nan", "not a positive number"),
        ("clock_ghz", "[1]", "expected a single value"),
        ("core_xs", "[1, 2, 2]", "listed twice"),
        ("pcie", "[1, 1]", r"a core already lies at \[1, 1\]; try \[0, 1\]"),
        ("dram_banks", "0", "try 1"),
        ("formats", "[f32, bf8]", "did you mean 'bfp8'"),
        ("formats", "[bfp8]", "add bf16"),
        ("quirks", "[single_step_layout_change]", "did you mean"),
    ],
)
def test_a_bad_value_is_refused_with_its_line_and_a_cure(key, value, message, load):
    text = edited(**{key: value})
    line = next(
        n for n, row in enumerate(text.splitlines(), 1) if row.strip().startswith(f"{key}:")
    )

    with pytest.raises(MeshcError, match=rf"mine\.yaml:{line}:.*{key}.*{message}"):
        load(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (N150.replace("l1_bytes", "l1_byte"), "did you mean 'l1_bytes'"),
        (N150.replace("  alignment: 32\n", ""), "alignment"),
        (N150 + "name: again\n", "name"),
        (N150 + "NAME: again\n", "(?i)name"),
        (N150.replace("  grid", "\tgrid"), r"mine\.yaml:10"),
        ("", r"mine\.yaml"),
        ("- n150\n", r"mine\.yaml:1"),
    ],
)
def test_a_malformed_file_is_refused(text, message, load):
    with pytest.raises(MeshcError, match=message):
        load(text)


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(MeshcError, match="did you mean 'p150'"):
        load_target("p15o")


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(MeshcError, match=tmp_path.name):
        load_target(tmp_path)
