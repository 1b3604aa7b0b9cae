"""Files as people save them give the clean file's table, or a message that names the remedy."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
import torch

from files.tables import cell, grid, houses, saved
from risksweep_orchestrator.datasets import sheet
from risksweep_orchestrator.errors import InputError

TABLE = houses()
CLEAN = TABLE.to_csv(index=False)
GERMAN = TABLE.to_csv(index=False, sep=";", decimal=",")
TOWNS = ["Köln", "Málaga", "York"]


def with_area(form, **options):
    return TABLE.assign(area=TABLE["area"].map(form)).to_csv(index=False, **options)


def workbook(title=False):
    content = io.BytesIO()
    with pd.ExcelWriter(content) as book:
        pd.DataFrame({"About": ["Sold in May"]}).to_excel(book, sheet_name="Notes")
        TABLE.to_excel(book, sheet_name="Sales", index=False, startrow=3 * title, startcol=title)
        if title:
            book.sheets["Sales"]["A1"] = "Sales by town"
    return content.getvalue()


FORMS = {
    "clean.csv": CLEAN,
    "semicolons.csv": TABLE.to_csv(index=False, sep=";"),
    "decimal commas.csv": GERMAN,
    "quoted decimal commas.csv": TABLE.to_csv(index=False, decimal=","),
    "thousands.csv": with_area("{:,.2f}".format),
    "spaced thousands.csv": with_area(lambda v: f"{v:,.2f}".replace(",", "\N{NO-BREAK SPACE}")),
    "dollars.csv": with_area("${:,.2f}".format),
    "tabs.tsv": TABLE.to_csv(index=False, sep="\t"),
    "zipped.tsv.gz": gzip.compress(TABLE.to_csv(index=False, sep="\t").encode()),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "windows.csv": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16.txt": CLEAN.encode("utf-16"),
    "title.csv": "Sales, by price\n\n" + CLEAN,
    "padded title.csv": "Sales;;;\n;;;\n" + GERMAN,
    "sep.csv": "sep=;\n" + GERMAN,
    "empty rows.csv": CLEAN.replace("\n", "\n\n,,,\n \n"),
    "trailing commas.csv": CLEAN.replace("\n", ",\n"),
    "NA.csv": TABLE.to_csv(index=False, na_rep="NA"),
    "names.csv": CLEAN.replace("area,rooms,town,price", " Area ,ROOMS, town,  Price"),
    "spaces.csv": CLEAN.replace(",", ", "),
    "index.csv": TABLE.to_csv(),
    "table.parquet": TABLE.set_index(TABLE.index.to_numpy()[::-1] ** 2).to_parquet(),
    "book.xlsx": workbook(),
    "titled.xlsx": workbook(title=True),
}


def assert_is_the_table(records):
    expected = TABLE.assign(town=TABLE["town"].map(TOWNS.index))
    np.testing.assert_array_equal(records.values, expected[["area", "rooms", "town"]])
    np.testing.assert_array_equal(records.labels, TABLE["price"])
    assert records.fields[2].levels == tuple(TOWNS)


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_clean_table(name):
    data = cell(saved(FORMS[name], name)).data
    assert_is_the_table(data.records)
    assert (data.d, data.n_rows, data.n_train, data.task) == (5, 60, 48, "regression")


def test_python_objects_give_the_same_table():
    inputs = TABLE.drop(columns="price")
    for data in (
        {"frame": TABLE, "target": "price"},
        {"frame": TABLE.convert_dtypes(), "target": "PRICE"},
        {"frame": TABLE.astype({"town": "category"}), "target": "price"},
        {"x": inputs, "y": TABLE["price"]},
        {"x": inputs.astype(object), "y": TABLE[["price"]]},
    ):
        assert_is_the_table(cell(data).data.records)


def test_images_become_vectors():
    images, labels = np.arange(240, dtype=np.uint8).reshape(12, 4, 5), np.arange(12) % 3
    np.savez("images.npz", x=images, y=labels)
    tensors = torch.from_numpy(images), torch.from_numpy(labels)
    for data in (
        {"path": "images.npz"},
        {"x": images, "y": labels},
        {"x": tensors[0], "y": tensors[1]},
        {"dataset": torch.utils.data.TensorDataset(*tensors)},
        {"frame": pd.DataFrame({"image": list(images), "y": labels}), "target": "y"},
    ):
        records = cell(data | {"task": "classification"}).data.records
        np.testing.assert_array_equal(records.values, images.reshape(12, 20))
        np.testing.assert_array_equal(records.labels, labels)
        assert records.classes == ("0", "1", "2")


def column(*cells, delimiter=","):
    rows = [f'"{value}"{delimiter}{i}e-1' for i, value in enumerate(cells)]
    return "\n".join([f"size{delimiter}price", *rows])


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (column("1,234", "2,500", "700"), {"decimal": "."}, [1234, 2500, 700]),
        (column("1,234", "2,500", "700"), {"decimal": ","}, [1.234, 2.5, 700]),
        (column("1,234", "2,5", "700"), {}, [1.234, 2.5, 700]),
        (column("1,234", "2,500,000", "700"), {}, [1234, 2.5e6, 700]),
        (column("1.234", "2.500", "700"), {}, [1.234, 2.5, 700]),
        ("size;price\n1.234;0,5\n2.500;1,5\n700;2,5", {}, [1234, 2500, 700]),
        (column("1.234,5", "−2", "-"), {}, [1234.5, -2, np.nan]),
        (column("1", "-999", "lost"), {"missing": [-999, "lost"]}, [1, np.nan, np.nan]),
        (column("(1.5)", "2-", "#DIV/0!"), {}, [-1.5, -2, np.nan]),
        (",size,y\n0,5,n\n1,6,y\n2,7,y", {"target": "y"}, [5, 6, 7]),
        ("5,0.5\n6,1.5\n7,2.5", {"target": 2, "header": False}, [5, 6, 7]),
        (
            "size,цена\n5,.5\n6,.1\n7,.2".encode("cp1251"),
            {"target": "цена", "encoding": "cp1251"},
            [5, 6, 7],
        ),
        (column("b", "B ", "a"), {}, [1, 1, 0]),
        (column("10", "9", "9"), {"categorical": "size"}, [1, 0, 0]),
    ],
)
def test_cells_are_read_as_they_were_meant(content, options, expected):
    records = cell(saved(content, **options)).data.records
    np.testing.assert_array_equal(records.values[:, 0], expected)


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (column("1,234", "2,500", "700"), {}, "row 1: '1,234' is 1234 with decimal"),
        (column("1.234", "2.500", "700", delimiter=";"), {}, "'1.234' is 1.234 with decimal"),
        (column(1, 2, "3 kg", 4), {}, "column 'size', data row 3: '3 kg'.*categorical"),
        (column("1 kg", "2 kg", "3 kg"), {}, "'1 kg' cannot be read"),
        (column(5, *["unknown"] * 9), {}, "missing: \\['unknown'\\]"),
        (column("1.5", "2,5", "3.5"), {}, "'2,5' cannot be read"),
        (column(1, "inf", 3), {}, "row 2: inf is past"),
        (column(*(f"house-{i}" for i in range(40))), {}, "identifier does; add drop: \\['size'\\]"),
        (column(*(f"kind {i % 300}" for i in range(900))), {}, "a category may have 256"),
        (CLEAN + "Total: 60\n", {}, "data row 61, 'Total: 60', has 1 cell and not 4"),
        (CLEAN + "1,2,York,3,4\n", {}, "has 5 cells and not 4"),
        (CLEAN.replace("rooms", "area"), {}, "2 columns are named 'area'"),
        (CLEAN, {"target": "prize"}, "houses.csv: has no column 'prize'; did you mean 'price'"),
        (CLEAN, {"drop": ["id"]}, "no column 'id'; its columns are 'area'"),
        (CLEAN, {"target": "rooms"}, "may be classes or amounts; set task"),
        (CLEAN, {"target": "town", "task": "regression"}, "column 'town'"),
        (CLEAN, {"target": None}, "data.target: is missing"),
        (CLEAN, {"decimal": ";"}, "data.decimal: must be"),
        (CLEAN, {"noise": 1}, "data.noise: unknown key"),
        (CLEAN, {"path": "absent.csv"}, "No such file"),
        (CLEAN, {"name": "damaged.xlsx"}, "not a sound .xlsx file"),
        (CLEAN, {"name": "damaged.parquet"}, "not a sound .parquet file"),
        (CLEAN, {"name": "damaged.csv.gz"}, "not a sound .gz file"),
        ("area,price\n", {}, "no rows below its header"),
        (CLEAN.replace("York", "Yo\0rk"), {}, "holds NUL bytes"),
        ("", {}, "is empty"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_file_that_is_unclear_gets_a_message(content, options, words):
    with pytest.raises(InputError, match=words):
        cell(saved(content, **options))


def test_what_is_left_out_is_counted_aloud():
    table = TABLE.assign(price=TABLE["price"].mask(TABLE.index.isin([4, 9])), id=range(60))
    found = grid(saved(table.to_csv(index=False), drop="ID"))
    data = found.rows[0].point.cell.data
    assert (data.n_rows, data.d) == (58, 5)
    assert "houses.csv: 2 rows with no 'price' left out (data rows 5, 10)" in found.notes
    assert any("'town' (3)" in note for note in found.notes)
    assert any(
        "'id' counts the rows" in n for n in grid(saved(TABLE.to_csv(index_label="id"))).notes
    )
    unclosed = 'price,town\n1.5,a\n2.5,b\n3.5,"c\n4.5,d"\n5.5,e\n'
    assert "houses.csv: 1 line inside quotes read as part of a cell" in grid(saved(unclosed)).notes


def test_size_limits_hold_before_a_file_is_unpacked(monkeypatch):
    monkeypatch.setattr(sheet, "MAX_BYTES", 10_000)
    with pytest.raises(InputError, match="holds more than"):
        cell(saved(gzip.compress(CLEAN.encode() * 100), "large.csv.gz"))
    monkeypatch.setattr(sheet, "MAX_VALUES", 100)
    with pytest.raises(InputError, match="60 rows of 4 values, and the limit is 100"):
        cell(saved(CLEAN))


def test_an_archive_is_never_unpickled():
    np.savez("objects.npz", x=np.array([{}, {}, {}]), y=np.ones(3))
    with pytest.raises(InputError, match="allow_pickle"):
        cell({"path": "objects.npz"})


def test_dates_are_ordered_unless_day_and_month_could_swap():
    def order(*dates, **options):
        table = pd.DataFrame({"day": dates, "x": 1, "price": np.arange(len(dates)) + 0.5})
        data = cell(saved(table.to_csv(index=False), time="day", **options)).data
        return (data.records.labels - 0.5).tolist()

    assert order("2024-03-01", "2023-12-31", "2024-01-02") == [1, 2, 0]
    assert order("01.03.2024", "31.12.2023", "02.01.2024") == [1, 2, 0]
    with pytest.raises(InputError, match="two orders; set time_format"):
        order("01/03/2024", "02/02/2024", "03/01/2024")
    assert order("01/03/2024", "02/02/2024", "03/01/2024", time_format="%d/%m/%Y") == [2, 1, 0]


@pytest.mark.parametrize("summed", [["price"], ["area", "rooms", "price"]])
@pytest.mark.parametrize("key", ["path", "test_path"])
def test_a_row_of_totals_is_refused(summed, key):
    totals = pd.concat([TABLE, TABLE[summed].sum().to_frame().T]).to_csv(index=False)
    data = saved(CLEAN) | {key: saved(totals, "totals.csv")["path"]}
    with pytest.raises(InputError, match="data row 61 holds the sums of the rows above it"):
        cell(data)


def test_a_rare_word_in_the_last_row_is_no_total():
    x = np.tile(np.eye(15), (2, 1))
    assert cell({"x": x, "y": ["a", "b"] * 15}).data.d == 15
