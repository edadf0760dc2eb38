"""Notebooks and PDFs."""

import base64
import json

import pytest

from protocol.tools.file_edit import Edit, FileEdit
from protocol.tools.file_read import FileRead
from protocol.tools.file_write import FileWrite
from protocol.tools.outcome import ToolError
from worker.tools import plans
from worker.tools.attributes import Attributes
from worker.tools.reading import file_read

PICTURE = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(500)).decode()
PLOT = {"data": {"image/png": PICTURE, "text/plain": ["<Figure>"]}, "output_type": "display_data"}
ERROR = {"ename": "E", "evalue": "", "output_type": "error", "traceback": ["\x1b[31mNameError\x1b[0m"]}


def code(name, source, *outputs):
    fields = {"execution_count": 3, "id": name, "metadata": {"tags": [name]}, "outputs": list(outputs)}
    return {"cell_type": "code", **fields, "source": source.splitlines(keepends=True)}


CELLS = [code("a", 'plot("poiré")', PLOT), code("b", "x = 1\n<<cell 1: code>>\nprint(y)", ERROR)]
BOOK = {"cells": CELLS, "metadata": {"language": "python"}, "nbformat": 4, "nbformat_minor": 5}
STORED = json.dumps(BOOK, indent=1, ensure_ascii=False) + "\n"


def read(name, content, **arguments):
    return file_read(FileRead(name, **arguments), content, Attributes())


@pytest.fixture
def edited(tmp_path):
    def edit(old, new, stored=STORED):
        (tmp_path / "n.ipynb").write_bytes(stored.encode())
        return plans.plan(FileEdit("n.ipynb", (Edit(old, new),)), tmp_path)[0].after.decode()

    return edit


def test_a_notebook_is_read_as_cells():
    assert read("n.ipynb", STORED.encode())["content"] == (
        '<<cell 1: code>>\nplot("poiré")\n<<output of cell 1>>\n<Figure>\n[picture 1]\n'
        "<<cell 2: code>>\nx = 1\n\\<<cell 1: code>>\nprint(y)\n<<output of cell 2>>\nNameError\n"
    )


def test_a_picture_is_an_image_on_request():
    assert read("n.ipynb", STORED.encode(), picture=1)["data"] == PICTURE
    with pytest.raises(ToolError, match="has 1"):
        read("n.ipynb", STORED.encode(), picture=2)


@pytest.mark.parametrize("style", [{"indent": 1, "ensure_ascii": False}, {"indent": 2}, {"separators": ",:"}])
def test_an_edit_changes_one_cell_clears_its_output_and_keeps_the_files_style(edited, style):
    changed = code("b", "x = 2\n<<cell 1: code>>\nprint(y)") | {"execution_count": None}
    expected = json.dumps(BOOK | {"cells": [CELLS[0], changed]}, **style)
    assert edited("x = 1", "x = 2", json.dumps(BOOK, **style)) == expected


@pytest.mark.parametrize("marker", ["<<cell 1: markdown>>", "<<cell: python>>", "<<cell: code>> "])
def test_a_marker_that_could_be_misread_is_refused(edited, marker):
    with pytest.raises(ToolError, match=r"same number|no cell's marker"):
        edited("<<cell 2: code>>", f"{marker}\nNew.\n<<cell 2: code>>")


def test_a_notebook_saved_on_windows_stays_so(edited):
    plain = edited("x = 1", "x = 2")
    assert edited("x = 1", "x = 2", "\ufeff" + STORED.replace("\n", "\r\n")) == "\ufeff" + plain.replace(
        "\n", "\r\n"
    )


def test_cells_are_added_and_deleted_by_their_markers(edited):
    first = '<<cell 1: code>>\nplot("poiré")\n<<output of cell 1>>\n<Figure>\n[picture 1]\n'
    added, kept = json.loads(edited(first, "<<cell: markdown>>\n# Crop\n"))["cells"]
    assert added == {"cell_type": "markdown", "id": added["id"], "metadata": {}, "source": ["# Crop"]}
    assert kept == CELLS[1]


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [("NameError", "42", "not changed"), ("<<cell 1: code>>\nplot", "plot", "begin with a cell's marker")],
)
def test_an_edit_that_no_notebook_could_hold_is_refused(edited, old, new, told):
    with pytest.raises(ToolError, match=told):
        edited(old, new)


@pytest.mark.parametrize(
    "content", ["<<cell: code>>\nx = 1\n", json.dumps(BOOK | {"cells": [code("a", "x = 1")]})]
)
def test_a_new_notebook_is_written_as_cells_or_as_json(tmp_path, content):
    [file] = plans.plan(FileWrite("new.ipynb", content), tmp_path)
    assert [cell["source"] for cell in json.loads(file.after)["cells"]] == [["x = 1"]]


def test_a_damaged_notebook_is_read_and_edited_as_it_is(edited):
    assert read("n.ipynb", b'{"cells": [<<<<<<<')["content"] == '{"cells": [<<<<<<<'
    assert edited("<<<<<<<", "]}", '{"cells": [<<<<<<<') == '{"cells": []}'


def pdf(*pages):
    font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    kids = " ".join(f"{3 + 2 * index} 0 R" for index in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for text in pages:
        drawing = f"BT /F 12 Tf 9 9 Td ({text}) Tj ET"
        objects.append(f"<</Type/Page/Parent 2 0 R/Resources{font}/Contents {len(objects) + 2} 0 R>>")
        objects.append(f"<</Length {len(drawing)}>>stream\n{drawing}\nendstream")
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\nstartxref\n0\n%%EOF\n".encode()


def test_a_pdf_is_read_as_the_text_of_its_pages():
    book = pdf("Pears", "")
    assert read("a.pdf", book, limit=2) == {
        "content": "<<page 1 of 2>>\nPears",
        "truncated": True,
        "nextOffset": 3,
    }
    assert (
        read("a.pdf", book, offset=3)["content"]
        == "<<page 2 of 2>>\n[This page has no text. It may be a scan.]"
    )


def test_a_damaged_pdf_is_a_clear_error():
    with pytest.raises(ToolError, match="cannot be read as a PDF"):
        read("a.pdf", b"%PDF-1.4\nnothing")
