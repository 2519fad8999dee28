import pytest
from hypothesis import given
from hypothesis import strategies as st

from farwatch.edge.errors import InputError
from farwatch.tools.evaluation.truth import TruthBox, read_truth

EXPECTED = {1: [TruthBox(10.5, 20, 4, 6, 7)], 12: [TruthBox(-3, 2.25, 30, 40, -1)]}
CLEAN = "1,7,10.5,20,4,6\n12,-1,-3,2.25,30,40\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("truth") / "gt.txt"

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_truth(path)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", ",1,-1,-1,-1\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ",\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " ").replace(".", ","),
        '"1","7","10,5","20","4","6"\n"12","-1","-3","2,25","30","40"',
        "1.0e+00,7.0,1.05e+01,20,4,6\n12.0,-1,-3,2.25,30,40",
        "\n,,,,,\n" + CLEAN + "# the end\n\n",
        "Ground truth, gate 3\n\nframe,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n" + CLEAN,
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("-", "\u2212").replace("10.5", "\uff11\uff10\uff0e\uff15"),
        "Gate 3\n2026-12-31\n" + CLEAN,
        "Bild,Nr,links,oben,Breite,Höhe\n".encode("cp1252") + CLEAN.encode(),
        "ID;Frame;Width (px);Height (px);X;Y\n7;1;4;6;10.5;20\n-1;12;30;40;-3;2.25",
        "# id frame x y w h\n7 1 10.5 20 4 6\n-1 12 -3 2.25 30 40",
        "frame,id,x,y,w,h\n1,7,10.5,20,4,6\nframe,id,x,y,w,h\n12,-1,-3,2.25,30,40",
    ],
)
def test_every_way_of_saving_gives_the_same_boxes(read, content):
    assert read(content) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "13,1,2,3\n", "line 3: found 4 of the 6"),
        ("l,7,10,20,4,6\n", "line 1: frame is 'l'"),
        (CLEAN + "\n13,1,2,nan,4,5\n", "line 4: y is 'nan'"),
        (CLEAN + "and some words\n", "line 3"),
        ("#DIV/0!,7,10,20,4,6\n", "line 1: frame is '#DIV/0!'"),
        ('1,7,"1,300",20,4,6\n', "line 1: x is '1,300', which may have decimals or thousands"),
        ("1;7;1.300;20;4;6\n", "line 1: x is '1.300', which may have"),
        ("0,1,2,3,4,5\n", "line 1: frame is 0"),
        ("1.5,1,2,3,4,5\n", "line 1: frame is 1.5"),
        ("1,1,2,3,0,5\n", "line 1: the box measures 0x5"),
        ("frame,id,x1,y1,x2,y2\n" + CLEAN, "line 1: column 'x2'"),
        ("a walker in the third frame", "line 1: found no row"),
        (CLEAN.encode("utf-16"), "line 1: this is not UTF-8"),
        ("<annotations>\n<box frame='1'/>\n" * 20, "line 21: found no row"),
    ],
)
def test_a_bad_file_is_refused_by_line(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("row", "x"),
    [
        ('1,7,"1,300",20.5,4,6', 1300),
        ("1;7;1.300;20,5;4;6", 1300),
        ("1;7;1\u00a0300;20;4;6", 1300),
        ("1;7;1.300,5;20;4;6", 1300.5),
        ('1,7,"1,300.5",20,4,6', 1300.5),
        ("1;7;1,300;20,5;4;6", 1.3),
        ("1,7,1.300,20,4,6", 1.3),
        ("1\t7\t1.300\t120.000\t4\t6", 1.3),
    ],
)
def test_thousands_are_told_from_decimals_by_the_file_s_other_numbers(read, row, x):
    assert read(row)[1][0].x == x


def test_confidence_zero_marks_a_box_as_unscored(read):
    assert [box.scored for box in read("1,1,2,3,4,5,0\n1,2,2,3,4,5,1\n1,3,2,3,4,5,-1")[1]] == [False, True, True]


@given(st.text('0123456789,;. \t\n\r"-e#x', max_size=60))
def test_any_text_gives_boxes_or_a_clear_error(read, text):
    try:
        boxes = read(text)
    except InputError:
        return
    assert all(frame >= 1 and box.width > 0 < box.height for frame, found in boxes.items() for box in found)
