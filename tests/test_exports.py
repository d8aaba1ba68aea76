"""Valid exports give one loop back, and flawed ones give it back or say what is wrong."""

import copy
import struct
from itertools import pairwise, product

import av
import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import encapsulate, generate_frames
from pydicom.tag import Tag

from carotid_marl import measure
from carotid_marl.errors import UnreadableError
from carotid_marl.scans.discover import discover
from tests.exports import (
    FPS,
    KINDS,
    LOSSLESS,
    NATIVE,
    PAGES,
    VIDEOS,
    as_422,
    as_ybr,
    export,
    jpeg,
    read_back,
    thrice,
    with_jpegs,
    with_pixels,
    write_deep_colour,
    write_video,
)
from tests.helpers import MM_PER_PX, by_name, cli, dicom, loop_stills, save_dicom, save_png


@pytest.fixture(scope="module")
def whole():
    return np.stack([frame.image[:432, :496] for frame in loop_stills(frames=6, lifted=frozenset())])


@pytest.fixture(scope="module")
def small(whole):
    """Both walls, in few pixels."""
    return np.ascontiguousarray(whole[:, 140:332, 200:264])


@pytest.fixture
def saved(tmp_path):
    return lambda header: read_back(save_dicom(tmp_path / "a.dcm", header))


def assert_loop(frames, loop, tolerance=0.6):
    assert frames.shape == loop.shape
    assert np.abs(frames - loop).mean((1, 2)).max() <= tolerance


@pytest.mark.parametrize("kind", KINDS)
def test_every_valid_export_gives_the_loop_back(tmp_path, small, kind):
    rng, lossless = np.random.default_rng(KINDS.index(kind)), kind in (*NATIVE, *LOSSLESS, *PAGES)
    for _ in range(1 if kind in (*VIDEOS, *PAGES) else 10):
        scan, frames, times = read_back(path := export(rng, tmp_path, small, kind))
        assert_loop(frames, small, 0.1 if lossless else 2.5)
        assert kind in PAGES or times == pytest.approx(np.arange(len(small)) / FPS)
        assert bool(scan.note) == (kind in ("live.mkv", "a.mpg", "a.ts", "a.MTS", "a.flv", "a.mxf"))
        assert path in discover([tmp_path]).scans


@pytest.mark.parametrize("seed", range(6))
def test_a_random_export_measures_like_the_array(tmp_path, whole, seed):
    rng = np.random.default_rng(seed)
    path = export(rng, tmp_path, whole[:2], KINDS[rng.integers(9 if seed % 2 else len(KINDS))])
    result, wanted = (measure(scan, mm_per_px=MM_PER_PX, columns=(150, 320)) for scan in (path, whole[:2]))
    assert (result.status, result.frames) == ("ok", 2)
    assert result.cald_mm == pytest.approx(wanted.cald_mm, abs=0.03)
    assert result.cimt_mm == pytest.approx(wanted.cimt_mm, abs=0.015)


def frame_starts(path, content):
    if path.name in VIDEOS:
        with av.open(str(path)) as video:
            return [packet.pos for packet in video.demux() if packet.size and packet.pos]
    marks = (b"\xfe\xff\0\xe0", b"\xfe\xff\xdd\xe0", b"fcTL", b"\x21\xf9\x04", b"\x2c\0\0\0\0", b"ANMF")
    return [at for mark in marks if (at := content.rfind(mark)) > 0]


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("kind", KINDS)
def test_no_cut_goes_unremarked(tmp_path, small, kind):
    rng = np.random.default_rng(KINDS.index(kind))
    content = (path := export(rng, tmp_path, small, kind)).read_bytes()
    intact, frames, _ = read_back(path)
    for end in [*frame_starts(path, content), *rng.integers(1, len(content), 12), len(content) - 20]:
        path.write_bytes(content[:end])
        try:
            scan, left, _ = read_back(path)
        except UnreadableError as error:
            assert "<" not in str(error)  # noqa: PT017 (either outcome is right)
        else:
            assert "cut short" in scan.note
            assert intact.note or kind == "fragmented.mp4" or np.array_equal(left, frames)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_a_tiff_that_is_cut_in_the_link_to_its_next_page(tmp_path, small):
    pages = [Image.fromarray(image) for image in small]
    pages[0].save(path := tmp_path / "a.tiff", save_all=True, append_images=pages[1:], compression="tiff_lzw")
    with Image.open(path) as file:
        file.seek(2)
        link = file.tag_v2.offset + 2 + 12 * len(file.tag_v2)
    path.write_bytes(path.read_bytes()[: link + 2])
    with pytest.raises(UnreadableError, match="cut short after 3 frames"):
        read_back(path)


def test_a_trimmed_mp4_with_a_trailer_is_not_cut_short(tmp_path, small):
    content = bytearray((path := write_video(tmp_path / "a.mp4", small, *VIDEOS["faststart.mp4"])).read_bytes())
    struct.pack_into(">I", content, content.index(b"elst") + 12, 2 * 1000 // FPS)
    path.write_bytes(content + b"made by a recorder")
    scan, frames, _ = read_back(path)
    assert (len(frames) < len(small), scan.note) == (True, "")


def test_a_recording_can_start_between_key_frames(tmp_path, small):
    content = (path := write_video(tmp_path / "a.ts", small, *VIDEOS["a.ts"])).read_bytes()
    path.write_bytes(content[frame_starts(path, content)[1] :])
    kept = read_back(path)[1]
    assert 3 <= len(kept) < len(small) - 1
    assert_loop(kept, small[-len(kept) :], 2.5)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
def test_a_video_is_shown_as_its_matrix_says(tmp_path, small, transposed, signs):
    matrix = np.diag(signs)[:: -1 if transposed else 1]
    shown = np.stack(np.indices(small.shape[1:])[::-1], -1)
    x, y = np.moveaxis(shown @ matrix.T, -1, 0)  # The matrix is orthogonal, so this undoes it.
    stored = np.zeros((np.ptp(y) + 1, np.ptp(x) + 1), np.uint8)
    stored[y - y.min(), x - x.min()] = small[0]
    content = bytearray((path := write_video(tmp_path / "a.mp4", stored[None], *VIDEOS["a.mp4"])).read_bytes())
    struct.pack_into(">5i", content, content.rindex(b"tkhd") + 44, *matrix[0] << 16, 0, *matrix[1] << 16)
    path.write_bytes(content)
    assert_loop(read_back(path)[1], small[:1], 2.5)


@pytest.mark.parametrize("declared", [None, 0, 1, 2, 3, 4, 9, 18])
@pytest.mark.parametrize("kind", ["grey", "rgb", "422", "rle", "jpeg", "fragments"])
def test_the_pixels_decide_the_frame_count(saved, small, kind, declared):
    jpegs = [jpeg(image) for image in thrice(small)]
    header = {
        "rgb": with_pixels(small, thrice(small), "RGB"),
        "422": with_pixels(small, as_422(small), "YBR_FULL_422"),
        "jpeg": with_jpegs(small, jpegs),
        "fragments": with_jpegs(small, jpegs, fragments_per_frame=3, has_bot=False),
    }.get(kind) or dicom(small, FPS)
    if kind == "rle":
        header.compress(uid.RLELossless)
    header.NumberOfFrames = declared
    scan, frames, times = saved(header)
    assert_loop(frames, small, 1.5)
    assert (times[-1], scan.note.startswith("the file holds 6 frames")) == (pytest.approx(5 / FPS), True)


STORED = {
    "MONOCHROME2": lambda loop: loop,
    "RGB": thrice,
    "YBR_FULL": as_ybr,
    "YBR_FULL_422": as_422,
    "planar RGB": lambda loop: np.stack([loop] * 3, 1),
}


NOT_TOLD_APART = [{"MONOCHROME2", "planar RGB"}, {"MONOCHROME2", "YBR_FULL_422"}]


@pytest.mark.parametrize(
    ("claim", "truth"), [pair for pair in product(STORED, STORED) if {*pair} not in NOT_TOLD_APART]
)
@pytest.mark.parametrize("count", [1, 6])
def test_the_pixels_decide_the_colour_space(saved, small, claim, truth, count):
    loop = small[:count]
    header = with_pixels(loop, STORED[truth](loop), claim.split()[-1], PlanarConfiguration=int("planar" in claim))
    scan, frames, _ = saved(header)
    assert_loop(frames, loop)
    assert ("colour header" in scan.note) == (claim != truth)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"BitsAllocated": 8, "BitsStored": 8}, "BitsAllocated"), ({"Columns": 70}, "does not fit Rows, Columns")],
)
def test_a_header_that_cannot_be_mended_is_named(saved, small, changes, cause):
    with pytest.raises(UnreadableError, match=cause):
        saved(with_pixels(small, small.astype("<u2") * 16, "MONOCHROME2", 12, **changes))


def without_markers(data):
    """A JPEG with neither its JFIF or Adobe segment nor telling names for its components."""
    data = data[:2] + data[4 + int.from_bytes(data[4:6]) :]
    return data.replace(b"R\x11\0G\x11\0B", b"\1\x11\0\2\x11\0\3").replace(b"\3R\0G\0B", b"\3\1\0\2\0\3")


@pytest.mark.parametrize("claim", ["RGB", "YBR_FULL_422"])
@pytest.mark.parametrize("keep_rgb", [False, True])
@pytest.mark.parametrize("markers", [bytes, without_markers])
def test_jpeg_data_in_either_colour_space_under_either_header(saved, small, claim, keep_rgb, markers):
    frames = [markers(jpeg(image, keep_rgb=keep_rgb)) for image in thrice(small)]
    assert_loop(saved(with_jpegs(small, frames, claim))[1], small, 1.5)


def test_jpeg_data_that_were_converted_to_ybr_twice(saved, small):
    scan, frames, _ = saved(with_jpegs(small, [jpeg(image, subsampling=0) for image in as_ybr(small)]))
    assert_loop(frames, small, 2)
    assert "colour header" in scan.note


@pytest.mark.parametrize("tint", [(1, 0.85, 0.6), (1, 0.6, 0.2), (0.4, 0.7, 1), (0.3, 1, 0.5)])
def test_a_real_tint_and_colour_flow_are_kept(saved, small, tint):
    loop = (small[..., None] * tint).astype(np.uint8)
    loop[:, 50:140] = (200, 30, 0)
    for header in (with_pixels(small, loop, "RGB"), with_jpegs(small, [*map(jpeg, loop)])):
        scan, _, _ = saved(header)
        assert scan.note == ""
        assert np.abs(next(scan.frames()).decode() - loop[0].astype(int)).mean() < 3


@pytest.mark.parametrize(
    ("vector", "others", "times", "noted"),
    [
        ("0\\30\\0\\50\\30\\30", {}, [0, 30, 30, 80, 110, 140], False),
        ("30\\40\\50\\30\\30", {}, [0, 30, 70, 120, 150, 180], False),
        ("30\\30\\40\\30\\30\\30", {}, [0, 30, 70, 100, 130, 160], False),
        ("0\\30\\60\\100\\130\\160", {}, [0, 30, 60, 100, 130, 160], True),
        ("0\\30\\-4\\30\\50\\30", {}, [0, 30, 60, 90, 140, 170], True),
        ("0\\30\\\\30,0\\50\\30", {}, [0, 30, 60, 90, 140, 170], True),
        ("0\\30\\50\\30\\30\\30\\30", {}, [0, 30, 80, 110, 140, 170], True),
        ("0\\30", {}, [0, 30, 60, 90, 120, 150], True),
        ("0\\0\\0\\0\\0\\0", {"FrameTime": 20}, [0, 20, 40, 60, 80, 100], True),
        ("0\\0\\0\\0\\0\\0", {}, [np.nan] * 6, True),
        ("", {}, [0, 100, 200, 300, 400, 500], False),
    ],
)
def test_a_flawed_time_vector_never_gives_way_to_the_playback_rate(saved, small, vector, others, times, noted):
    header = dicom(small)
    header.update({"CineRate": 10, "FrameIncrementPointer": 0x00181065} | others)
    header[0x00181065] = RawDataElement(Tag(0x00181065), "LO", len(vector), vector.encode(), 0, False, True)
    header.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian  # It is read as DS, flaws and all.
    scan, _, found = saved(header)
    assert found * 1000 == pytest.approx(times, nan_ok=True)
    assert ("FrameTimeVector" in scan.note) == noted


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def window(centre, width):
    return {"WindowCenter": centre, "WindowWidth": width}


def rescale(slope, intercept):
    return {"RescaleSlope": slope, "RescaleIntercept": intercept}


def lut(first):
    table = item(LUTDescriptor=[256, first, 16])
    table["LUTDescriptor"].VR = "US"
    table.add_new("LUTData", "OW", (np.arange(256, dtype="<u2")[::-1] * 257).tobytes())
    return [table]


@pytest.mark.parametrize(
    ("factor", "offset", "kind", "bits", "attributes"),
    [
        (1, 1024, "<u2", 16, rescale(1, -1024) | window(128, 256)),
        (1, 1024, "<u2", 12, rescale(1, -1024)),
        (1, 1024, "<u2", 12, window([1152, 40], [256, 400])),
        (1, -1024, "<i2", 16, rescale(1, 1024)),
        (1, 0, "<u2", 16, rescale(1, -1024)),
        (1, 0, "u1", 8, rescale(2, 500)),
        (16, 0, "<u2", 12, rescale(0.0625, 0)),
        (-1, 255, "u1", 8, rescale(-1, 255)),
        (5, 300, "<u2", 16, window(938, 1276)),
        (0.5, 64, "u1", 8, window(128, 128)),
        (257, -32768, "<i2", 16, {}),
        (8, 0, "<u2", 11, {}),
        (16, 0, "<u2", 16, {}),
        (256, 0, "<u2", 12, {"HighBit": 15}),
        (16, 0, "<u2", 12, window(128, 256)),  # The window of other pixels.
        (1, 0, "u1", 8, window(2048, 4096)),
        (1, 0, "u1", 8, window(0, 0)),
        (1, 0, "u1", 8, window(128, 512)),
        (1, 0, "u1", 8, window(40, 80)),
        (3, 0, "<u2", 16, rescale("0.33333333333333", 0) | window(128, 256) | {"VOILUTFunction": "OTHER"}),
        (-1, 755, "<u2", 16, {"VOILUTSequence": lut(500)}),
        (-1, 755, "<u2", 16, {"ModalityLUTSequence": lut(500)}),
        (
            3,
            900,
            "<u2",
            16,
            {"SharedFunctionalGroupsSequence": [item(FrameVOILUTSequence=[item(**window(1283, 766))])]},
        ),
    ],
)
def test_rescale_and_window(saved, small, factor, offset, kind, bits, attributes):
    values = (small * float(factor) + offset).astype(kind)
    assert_loop(saved(with_pixels(small, values, "MONOCHROME2", bits, **attributes))[1], small, 1)


@pytest.mark.parametrize("name", ["a.png", "a.tiff"])
@pytest.mark.parametrize("write", [save_png, write_deep_colour])
@pytest.mark.parametrize("factor", [1, 4, 16, 64, 257])
def test_fewer_bits_in_a_16_bit_picture(tmp_path, small, name, write, factor):
    assert_loop(read_back(write(tmp_path / name, small[0].astype(np.uint16) * factor))[1], small[:1])


def test_white_text_does_not_set_the_scale_of_12_bit_data(tmp_path, small):
    image = small[0].astype(np.uint16) * 16
    image[:4] = 65535
    assert_loop(read_back(save_png(tmp_path / "a.png", image))[1][:, 4:], small[:1, 4:])


def test_a_dim_inverted_picture_has_no_offset(saved, small):
    loop = small // 3
    assert_loop(saved(with_pixels(loop, (255 - loop).astype("<u2") * 16, "MONOCHROME1", 12))[1], loop)


def test_a_dim_frame_keeps_the_loops_scale(tmp_path, saved, small):
    loop = small // np.array([8, 1, 1, 8, 1, 1], np.uint8)[:, None, None]
    deep = loop.astype("<u2") * 16
    for number, image in enumerate(deep):
        save_png(tmp_path / "frames" / f"{number}.png", image)
    for _, frames, _ in (
        saved(with_pixels(loop, deep, "MONOCHROME2", 16)),
        *map(read_back, (deep, tmp_path / "frames", export(None, tmp_path, loop, "deep.tiff"))),
    ):
        assert_loop(frames, loop)


@pytest.mark.parametrize(
    ("spatial_format", "data_type", "right", "bottom", "calibrated"),
    [
        (4, 10, 1, 1.1, True),
        (4, 10, 1.5, 1, True),
        (4, 10, None, None, True),
        (1, 10, 1, 1.03, True),
        (3, 3, 1, 1.03, True),
        (4, 10, 1.3, 1.3, False),  # The picture was shrunk, though the 2D region still fits.
        (3, 3, 1, 1.4, False),
    ],
)
def test_a_strip_that_overruns(saved, small, spatial_format, data_type, right, bottom, calibrated):
    header = dicom(small[:1])
    strip = copy.deepcopy(header.SequenceOfUltrasoundRegions[0])
    strip.RegionSpatialFormat, strip.RegionDataType = spatial_format, data_type
    strip.RegionLocationMaxX1 = right and int(right * header.Columns)
    strip.RegionLocationMaxY1 = bottom and int(bottom * header.Rows)
    header.SequenceOfUltrasoundRegions.append(strip)
    scan = saved(header)[0]
    assert [region.spacing for region in scan.regions] == [pytest.approx((0.06, 0.06)) if calibrated else None]
    assert ("resized" in scan.note) != calibrated


@pytest.mark.parametrize(
    ("groups", "downs", "spacing"),
    [("Shared", [0.05], (0.08, 0.05)), ("PerFrame", [0.05, 0.05], (0.08, 0.05)), ("PerFrame", [0.05, 0.07], None)],
)
def test_enhanced_ultrasound_spacing(saved, small, groups, downs, spacing):
    header = dicom(small[:2])
    del header.SequenceOfUltrasoundRegions
    header.SOPClassUID = uid.EnhancedUSVolumeStorage
    items = [item(PixelMeasuresSequence=[item(PixelSpacing=[down, 0.08])]) for down in downs]
    header.update({f"{groups}FunctionalGroupsSequence": items})
    scan = saved(header)[0]
    assert (scan.regions[0].spacing, bool(scan.note)) == (spacing, not spacing)


FLAWS = {
    "zeroed": lambda data: bytes(len(data)),
    "empty": lambda data: b"",
    "halved": lambda data: data[: len(data) // 4 * 2],
}


@pytest.mark.parametrize("flaw", FLAWS.values(), ids=FLAWS)
@pytest.mark.parametrize("syntax", [uid.JPEGBaseline8Bit, *LOSSLESS])
def test_a_lost_frame_costs_only_itself(tmp_path, saved, small, syntax, flaw):
    header = dicom(small, FPS, jpeg=syntax == uid.JPEGBaseline8Bit)
    if syntax in LOSSLESS:
        header.compress(syntax)
    good, intact = list(generate_frames(header.PixelData, number_of_frames=6)), saved(header)[1]

    def losing(lost):
        frames = [flaw(data) if index in lost else data for index, data in enumerate(good)]
        items = (b"\xfe\xff\0\xe0" + struct.pack("<I", len(data)) + data for data in frames)
        header.PixelData = encapsulate([], has_bot=False) + b"".join(items)
        return saved(header)

    for lost in ([0], [2, 3], [5]):
        scan, frames, _ = losing(lost)
        assert (scan.lost, f"{len(lost)} of 6 frames" in scan.note) == (set(lost), True)
        assert np.array_equal(frames, intact * ~np.isin(range(6), lost)[:, None, None])
    with pytest.raises(UnreadableError, match=r"^[^<]*$"):
        losing(range(1, 6))


def test_a_lost_frame_of_motion_jpeg_costs_only_itself(tmp_path, small):
    content = (path := write_video(tmp_path / "a.mov", small, *VIDEOS["a.mov"])).read_bytes()
    for index, (start, end) in enumerate(pairwise(frame_starts(path, content))):
        path.write_bytes(content[:start] + bytes(end - start) + content[end:])
        scan, frames, times = read_back(path)
        assert (scan.lost, times[-1]) == ({index}, pytest.approx(5 / FPS))
        assert_loop(np.delete(frames, index, 0), np.delete(small, index, 0), 2.5)


def test_a_frame_that_lost_bytes_gives_no_number(tmp_path, whole):
    frames = [jpeg(image) for image in whole]
    frames[2] = frames[2][:9000] + bytes(4096) + frames[2][13096:]
    result = measure(save_dicom(tmp_path / "a.dcm", with_jpegs(whole, frames, "MONOCHROME2")))
    assert (result.status, "1 of 6 frames" in result.note) == ("ok", True)
    assert np.isnan(result.per_frame["cald_px"]).tolist() == [index == 2 for index in range(6)]


@pytest.mark.parametrize(
    ("syntax", "start"),  # None stands for the start of the data set, which does not say that it is deflated.
    [(s, start) for s in (*NATIVE, uid.JPEGBaseline8Bit) for start in (128, 132, None) if start or not s.is_deflated],
)
def test_a_header_without_its_preamble(tmp_path, small, syntax, start):
    content = (path := export(np.random.default_rng(1), tmp_path, small, syntax)).read_bytes()
    path.write_bytes(content[start or 144 + int.from_bytes(content[140:144], "little") :])
    assert discover([tmp_path]).scans == [path]
    assert_loop(read_back(path)[1], small, 1.5)


def test_links_that_lead_nowhere_cost_no_scan(tmp_path, still):
    study = save_png(tmp_path / "study" / "a.png", still.image).parent
    for name, target in {"latest": "latest", "b.png": "c.png", "c.png": "b.png", "here": "."}.items():
        (study / name).symlink_to(target)
    assert cli("measure", study, "--out", tmp_path / "out") == 1
    rows = by_name(tmp_path / "out")
    assert (rows["a.png"]["status"], "symbolic links" in rows["latest"]["reason"]) == ("ok", True)
