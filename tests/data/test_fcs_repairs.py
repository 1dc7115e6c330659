"""FCS files as instruments really write them, built byte by byte around known events."""

import flowio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from popnoise import DataError, OptionError, read_columns, read_groups

NAMES = ["FSC-A", "GFP-A", "RFP-A"]
PAIR = NAMES[1:]
TRUTH = np.random.default_rng(0).lognormal(6, 0.3, (200, 3)).round()
SPILL = np.array([[1, 0.25], [0.125, 1]])
MIXED = np.c_[TRUTH[:, 0], TRUTH[:, 1:] @ SPILL]
MATRIX = "2,GFP-A,RFP-A,1,0.25,0.125,1"
TEXT, DATA = 64, 2048


def fcs(events=TRUTH, kinds="<f4", version="3.1", header=None, extra=b"", names=NAMES, **changes):
    """A data set. A keyword's leading underscore stands for $, and None removes it."""
    kinds = [kinds] * 3 if isinstance(kinds, str) else kinds
    data = np.rec.fromarrays(events.T, formats=kinds).tobytes()
    keywords = {
        "_BEGINDATA": DATA,
        "_ENDDATA": DATA + len(data) - 1,
        "_BYTEORD": "1,2,3,4" if kinds[0][0] == "<" else "4,3,2,1",
        "_DATATYPE": {"f4": "F", "f8": "D"}.get(kinds[0][1:], "I"),
        "_MODE": "L",
        "_NEXTDATA": 0,
        "_PAR": 3,
        "_TOT": len(events),
    }
    for n, (name, kind) in enumerate(zip(names, kinds, strict=True), 1):
        keywords |= {f"_P{n}N": name, f"_P{n}B": 8 * int(kind[2]), f"_P{n}R": 65536}
        keywords[f"_P{n}E"] = "0,0"
    pairs = [(k.replace("_", "$", 1), v) for k, v in (keywords | changes).items() if v is not None]
    text = ("/" + "".join(f"{k}/{str(v).replace('/', '//')}/" for k, v in pairs)).encode()
    offsets = [TEXT, TEXT + len(text) - 1, *(header or (DATA, DATA + len(data) - 1)), 0, 0]
    head = f"FCS{version}    {''.join(f'{x:>8}' for x in offsets)}".encode()
    return (head.ljust(TEXT) + text).ljust(DATA) + data + extra


@pytest.fixture
def read(tmp_path):
    def reading(content, name="a.fcs", reporters=PAIR, **options):
        (tmp_path / name).write_bytes(content)
        return read_groups(tmp_path / name, reporters=reporters, **options)

    return reading


def values(dataset):
    (group,) = dataset.groups
    return np.c_[group.first, group.second]


END = DATA + 2400 - 1
SUPPLEMENT = f"/$SPILLOVER/{MATRIX}/".encode()
FORMS = {
    "clean": fcs(),
    "big-endian doubles": fcs(kinds=">f8"),
    "padded byte order": fcs(kinds="<u2", _BYTEORD="1, 2, 3, 4 "),
    "mixed widths": fcs(kinds=[">u2", ">u4", ">u8"]),
    "a type for each channel": fcs(
        kinds=["<u4", "<f4", "<f8"], version="3.2", _MODE=None, _P2DATATYPE="F", _P3DATATYPE="D"
    ),
    "range not a number": fcs(_P2R="NA", _P3G=""),
    "range too small": fcs(_P2R=256),
    "integer range too small": fcs(kinds="<u2", _P2R=256),
    "stale offsets in the keywords": fcs(_BEGINDATA=DATA - 300, _ENDDATA=END - 300, _TOT=200),
    "late offsets in the keywords, before other data": fcs(
        _BEGINDATA=DATA + 46, _ENDDATA=END + 46, extra=b"\1" * 400
    ),
    "late offsets in the header": fcs(header=(DATA + 46, END + 46), extra=b"\1" * 400),
    "end equals start": fcs(header=(DATA, DATA), _ENDDATA=DATA),
    "end one too far": fcs(header=(DATA, END + 1), _ENDDATA=END + 1),
    "blank header": fcs(header=("", "")),
    "no offsets in the keywords": fcs(_BEGINDATA=None, _ENDDATA=" "),
    "no count": fcs(_TOT=None),
    "count of zero": fcs(_TOT=0, extra=b"00000000"),
    "matrix": fcs(MIXED, _SPILLOVER=MATRIX),
    "empty value before the matrix": fcs(MIXED, _COM="", _SPILLOVER=MATRIX),
    "padded keyword": fcs(MIXED, **{"_SPILLOVER ": f" {MATRIX} "}),
    "$COMP": fcs(MIXED, _COMP=MATRIX),
    "$COMP without names": fcs(MIXED, _COMP="2,1,0.25,0.125,1"),
    "decimal commas": fcs(MIXED, SPILL="2,GFP-A,RFP-A,1,000,0,250,0,125,1,000"),
    "percentages by number": fcs(MIXED, SPILL="2,2,3,100,25,12.5,100"),
    "supplemental text": fcs(
        MIXED, extra=SUPPLEMENT, _BEGINSTEXT=END + 1, _ENDSTEXT=END + len(SUPPLEMENT)
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_true_events(read, form):
    np.testing.assert_allclose(values(read(FORMS[form])), TRUTH[:, 1:], 1e-6)


@pytest.mark.parametrize("kind", ["<f4", ">f8", "<u2", ">u4"])
def test_flowio_reads_the_same_events(tmp_path, kind):
    (path := tmp_path / "a.fcs").write_bytes(fcs(kinds=kind, _P2G=2, _P3G=1))
    np.testing.assert_allclose(read_columns(path, NAMES), flowio.FlowData(path).as_array())


@given(st.text("ab/$ ,", max_size=6).filter(lambda text: not text.startswith("/")))
def test_no_comment_hides_the_matrix(tmp_path_factory, comment):
    path = tmp_path_factory.mktemp("comment") / "a.fcs"
    path.write_bytes(fcs(MIXED, _COM=comment, _SPILLOVER=MATRIX))
    np.testing.assert_allclose(values(read_groups(path, reporters=PAIR)), TRUTH[:, 1:], 1e-6)


def test_ten_bit_log_amplifiers_in_a_file_without_its_extension(read):
    steps = (256 * np.log10(TRUTH)).round()
    log = {"_P2R": 1024, "_P3R": 1024, "_P2B": 10, "_P3B": 10, "_P2E": None, "_P3E": "4,1"}
    content = fcs(steps, ">u2", "2.0", _P2S="", **log, **{"_p2e": "4,0"})
    np.testing.assert_allclose(values(read(content, "Data.001")), 10 ** (steps[:, 1:] / 256))


def test_flowjo_renames_slashes_in_a_matrix(read):
    names = ["FSC-A", "B 530/30-A", "Y 610/20-A"]
    content = fcs(MIXED, names=names, SPILL="2,B 530_30-A,Y 610_20-A,1,0.25,0.125,1")
    np.testing.assert_allclose(values(read(content, reporters=names[1:])), TRUTH[:, 1:], 1e-6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (fcs(SPILL=MATRIX[:-2]), "cannot be applied"),
        (fcs(SPILL=MATRIX.replace("GFP-A", "GFP_A")), "GFP_A"),
        (fcs(SPILL="2,GFP-A,RFP-A,1,1,1,1"), "cannot be inverted"),
        (fcs(SPILL=MATRIX, _SPILLOVER=MATRIX.replace("0.25", "0.5")), "matrices that differ"),
        (fcs(_P2E="4,1"), "looks logarithmic"),
        (fcs(kinds="<u2", _P2E="LOG", _P2R=1024), "is logarithmic"),
        (fcs(kinds="<u2", _P2E="4,5,1", _P2R=1024), "is logarithmic"),
        (fcs(SPILL=MATRIX, spill=MATRIX.replace("0.25", "0.5")), "matrices that differ"),
        (fcs(np.log10(TRUTH), _P2E="4,1"), "looks logarithmic"),
        (fcs(_TOT=300, header=(DATA, END + 1200), _ENDDATA=END + 1200), "truncated"),
        (fcs(_BEGINDATA=DATA - 4, _ENDDATA=END - 4, extra=b"\1" * 40), "several readings"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_could_be_misread_is_refused(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_wells_are_groups_and_copies_are_not(read):
    wells = fcs(_NEXTDATA=END + 1, _WELLID="A1") + fcs(TRUTH[:50], _WELLID="A2")
    found = [(group.labels, len(group.first)) for group in read(wells).groups]
    assert found == [({"table": "A1"}, 200), ({"table": "A2"}, 50)]
    copies = fcs(version="2.0", _NEXTDATA=END + 1) + fcs(version="3.0")
    assert len(values(read(copies, "a.lmd"))) == 200


def test_saturation_is_a_pile_whatever_the_range_claims(read):
    with pytest.raises(OptionError, match=f"{np.mean(TRUTH[:, 1] >= 540):.1%} at 540"):
        read(fcs(np.minimum(TRUTH, [1e9, 540, 1e9])))


def test_the_unit_of_time_is_stated(read):
    content = fcs(names=["Time", *PAIR], _TIMESTEP=0.01, _P1G=0.01)
    found = read(content, keep="Time=:400")
    assert len(values(found)) == np.count_nonzero(TRUTH[:, 0] <= 400)
    assert any("ticks of 0.01 seconds" in note for note in found.notes)


def test_isolated_event_above_the_range_is_masked_with_a_note(read):
    events = np.random.default_rng(1).lognormal(9, 1.5, (5000, 3)).round()
    stored = events.copy()
    stored[7, 1] += 3 * 2**24
    dataset = read(fcs(stored, ">u4", _P1R=2**24, _P2R=2**24, _P3R=2**24))
    np.testing.assert_array_equal(values(dataset), events[:, 1:])
    (note,) = (note for note in dataset.notes if note.code == "range-bits-masked")
    assert note.values == {"column": "GFP-A", "count": 1}


@pytest.mark.parametrize(
    ("name", "event_count", "means"),
    [
        ("accuri_c6.fcs", 60661, {"FL1-A": 79110.479, "FL2-A": 54296.777}),
        ("cyan.fcs", 5789, {"FL 1 Log": 1217.9839, "FL 2 Area": 11394.441}),
    ],
)
def test_instrument_files_match_fcsparser(real_data, name, event_count, means):
    events = read_columns(real_data / "fcs" / name, list(means))
    assert len(events) == event_count
    assert events.mean().to_dict() == pytest.approx(means, rel=1e-7)


def test_a_log_amplifiers_maximum_is_on_the_linear_scale(read):
    steps = np.random.default_rng(1).integers(200, 800, (200, 3))
    group = read(fcs(steps, "<u2", _P2E="4,1", _P2R=1024, _P3R=4096)).groups[0]
    assert group.limits.maxima == pytest.approx((10 ** (4 * 1023 / 1024), 4095))
