"""One scan, saved in the ways that scanners and people save them, gives one result."""

import copy
import resource
from fractions import Fraction
from io import BytesIO

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from carotid_marl import measure
from tests.helpers import MM_PER_PX, by_name, cli, dicom, run, save_dicom, save_png


def assert_same(result, reference, scale=1):
    assert result.status == "ok", result.reason
    assert result.cimt_mm == pytest.approx(reference.cimt_mm * scale, abs=0.03)
    assert result.cald_mm == pytest.approx(reference.cald_mm * scale, abs=0.09)


@pytest.mark.parametrize(
    ("suffix", "mode"), [(".png", "RGBA"), (".png", "P"), (".jpg", "RGB"), (".bmp", "L"), (".tif", "I;16")]
)
def test_pictures(tmp_path, still, reference, suffix, mode):
    picture = (
        Image.fromarray(still.image.astype(np.uint16) * 257)
        if mode == "I;16"
        else Image.fromarray(still.image).convert(mode)
    )
    picture.save(tmp_path / f"scan{suffix}")
    assert_same(measure(tmp_path / f"scan{suffix}", mm_per_px=MM_PER_PX), reference)


def stored_as(kind, image):
    header = dicom([image])
    sepia = (image[..., None] * [1, 0.85, 0.6]).astype(np.uint8)
    if kind == "inverted":
        header.set_pixel_data(255 - image, "MONOCHROME1", 8)
    elif kind == "12-bit":
        header.set_pixel_data(image.astype(np.uint16) * 16, "MONOCHROME2", 12)
    elif kind == "tinted":
        header.set_pixel_data(sepia, "RGB", 8)
    elif kind == "ybr":
        header.set_pixel_data(cv2.cvtColor(sepia, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]], "YBR_FULL", 8)
    elif kind == "palette":
        order = np.random.default_rng(0).permutation(256)
        header.set_pixel_data(np.argsort(order).astype(np.uint8)[image], "PALETTE COLOR", 8)
        for colour in ("Red", "Green", "Blue"):
            header.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
            header.add_new(f"{colour}PaletteColorLookupTableData", "OW", (order * 257).astype("<u2").tobytes())
    elif kind == "jpeg":
        header = dicom([sepia], jpeg=True)
    elif kind == "jpeg-lossless":
        header.file_meta.TransferSyntaxUID = uid.JPEGLosslessSV1
        header.PixelData = encapsulate([lossless_jpeg(image)])
    elif kind == uid.ImplicitVRLittleEndian or kind == uid.DeflatedExplicitVRLittleEndian:
        header.file_meta.TransferSyntaxUID = kind
    else:
        header.compress(kind)
    return header


def lossless_jpeg(image):
    """Process 14 with the first predictor, and a flat four-bit Huffman code."""
    values = image.astype(int)
    predicted = np.column_stack([np.r_[128, values[:-1, 0]], values[:, :-1]])
    sizes = ((d, abs(d).bit_length()) for d in (values - predicted).ravel().tolist())
    bits = "".join(f"{size:04b}" + (f"{d if d > 0 else d + 2**size - 1:0{size}b}" if size else "") for d, size in sizes)
    bits += "1" * (-len(bits) % 8)
    frame = b"\xff\xc3\0\x0b\x08" + np.array(image.shape, ">u2").tobytes() + b"\x01\x01\x11\0"
    table = b"\xff\xc4\0\x1c\0" + bytes([0, 0, 0, 9, *[0] * 12, *range(9)])
    data = int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0")
    return b"\xff\xd8" + frame + table + b"\xff\xda\0\x08\x01\x01\0\x01\0\0" + data + b"\xff\xd9"


@pytest.mark.parametrize(
    "kind",
    [
        *("inverted", "12-bit", "tinted", "ybr", "palette", "jpeg", "jpeg-lossless"),
        *(uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless),
        *(uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian),
    ],
)
def test_dicom_pixels(tmp_path, still, reference, kind):
    assert_same(measure(save_dicom(tmp_path / "IM0001", stored_as(kind, still.image))), reference)


def region_like(header, **changes):
    region = copy.deepcopy(header.SequenceOfUltrasoundRegions[0])
    region.update(changes)
    return region


def test_calibration_comes_from_the_region_that_holds_the_artery(tmp_path, still, reference):
    header = dicom([np.hstack([still.image * 0, still.image])])
    header.PixelSpacing = [0.1, 0.1]
    header.SequenceOfUltrasoundRegions = [
        region_like(header, RegionSpatialFormat=3, PhysicalUnitsXDirection=4, PhysicalDeltaY=0.5),
        region_like(header, RegionLocationMaxX1=499, PhysicalDeltaX=0.009, PhysicalDeltaY=0.009),
        region_like(header, RegionLocationMinX0=500),
    ]
    result = measure(save_dicom(tmp_path / "a.dcm", header), mm_per_px=0.08)
    assert_same(result, reference)
    assert result.calibration_source == "dicom-region"
    assert_same(measure(tmp_path / "a.dcm", mm_per_px=0.066, override_spacing=True), reference, scale=1.1)


def test_x_and_y_are_kept_apart(tmp_path, still, reference):
    header = dicom([cv2.resize(still.image, None, fx=0.6, fy=1, interpolation=cv2.INTER_AREA)])
    header.SequenceOfUltrasoundRegions[0].PhysicalDeltaX /= 0.6
    assert_same(measure(save_dicom(tmp_path / "a.dcm", header)), reference)


def test_a_region_that_overruns_the_image_is_not_trusted(tmp_path, still):
    header = dicom([still.image])
    header.PixelSpacing, header.SequenceOfUltrasoundRegions[0].RegionLocationMaxX1 = [0.06, 0.06], 799
    result = measure(save_dicom(tmp_path / "a.dcm", header))
    assert (result.status, result.cimt_mm, "resized" in result.note) == ("ok", None, True)


def test_a_screen_with_only_a_spectrum_is_refused(tmp_path, still):
    header = dicom([still.image])
    header.SequenceOfUltrasoundRegions[0].RegionSpatialFormat = 3
    assert "spectral" in measure(save_dicom(tmp_path / "a.dcm", header)).reason


def test_frame_times_come_from_the_file_unless_overridden(tmp_path, still):
    header = dicom([still.image] * 3)
    header.FrameTimeVector, header.RecommendedDisplayFrameRate = [0, 20, 50], 5
    path = save_dicom(tmp_path / "a.dcm", header)
    assert measure(path, fps=10).per_frame["time_s"] == pytest.approx([0, 0.02, 0.07])
    assert measure(path, fps=10, override_fps=True).per_frame["time_s"] == pytest.approx([0, 0.1, 0.2])


def write_video(target, image, times_ms, container=None, codec="libx264"):
    with av.open(target, "w", container) as video:
        stream = video.add_stream(codec, 25, width=500, height=432, pix_fmt="yuv420p", bit_rate=20_000_000)
        stream.codec_context.time_base = Fraction(1, 25 if codec == "mpeg4" else 1000)
        for time in times_ms:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image[:432]), "gray")
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())


@pytest.mark.parametrize(
    ("name", "codec", "times"),
    [
        ("a.mp4", "libx264", [0, 20, 70, 90]),
        ("a.MOV", "libx264", [0, 50, 60, 130]),
        ("a.avi", "mpeg4", [0, 40, 80, 120]),
    ],
)
def test_video_keeps_its_time_stamps(tmp_path, still, reference, name, codec, times):
    write_video(tmp_path / name, still.image, times, codec=codec)
    result = measure(tmp_path / name, mm_per_px=MM_PER_PX)
    assert_same(result, reference)
    assert result.per_frame["time_s"] * 1000 == pytest.approx(times)


def test_mpeg4_in_dicom(tmp_path, still, reference):
    write_video(stream := BytesIO(), still.image, [0, 40, 80], "mp4")
    header = dicom([np.dstack([still.image[:432]] * 3)] * 3, fps=25)
    header.file_meta.TransferSyntaxUID, header.PhotometricInterpretation = uid.MPEG4HP41, "YBR_PARTIAL_420"
    header.PixelData = encapsulate([stream.getvalue()], has_bot=False)
    assert_same(measure(save_dicom(tmp_path / "a.dcm", header)), reference)


def test_multi_page_tiff_and_numbered_frames_are_loops(tmp_path, loop):
    pages = [Image.fromarray(frame.image) for frame in loop[4:16]]
    pages[0].save(tmp_path / "loop.tiff", save_all=True, append_images=pages[1:])
    for number, frame in enumerate(loop[4:16], 1):
        save_png(tmp_path / "frames" / f"frame{number}.png", frame.image)
    from_tiff = measure(tmp_path / "loop.tiff").per_frame["cald_px"]
    assert np.array_equal(measure(tmp_path / "frames").per_frame["cald_px"], from_tiff)
    assert cli("measure", tmp_path / "frames", "--loop", "--out", tmp_path / "out") == 0
    assert by_name(tmp_path / "out")["frames"]["frames"] == "12"
    (tmp_path / "frames" / "frame5.png").unlink()
    assert "without gaps" in measure(tmp_path / "frames").reason


@pytest.mark.parametrize("seed", range(12))
def test_a_file_that_is_cut_short_is_an_error(tmp_path, still, seed):
    path = tmp_path / ("a.dcm", "b.dcm", "c.png", "d.jpg")[seed % 4]
    if path.suffix == ".dcm":
        save_dicom(path, dicom([still.image] * 3, jpeg=path.stem == "b"))
    else:
        save_png(path, still.image)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * np.random.default_rng(seed).uniform(0, 0.97) ** 2)])
    result = measure(path)
    assert (result.status, result.cald_px, "\n" in result.reason) == ("error", None, False)


def save_jpeg(path, image, change):
    """One frame, whose JPEG data pass through `change`."""
    data = change(cv2.imencode(".jpg", np.dstack([image] * 3) if path.stem == "ybr" else image)[1].tobytes())
    if path.suffix == ".dcm":
        header = dicom([np.dstack([image] * 3) if path.stem == "ybr" else image], jpeg=True)
        header.PixelData = encapsulate([data])
        header.update({"PhotometricInterpretation": "MONOCHROME1"} if path.stem == "inverted" else {})
        save_dicom(path, header)
    elif path.suffix == ".avi":
        with av.open(path, "w") as video:
            packet = av.Packet(data)
            packet.stream = video.add_stream("mjpeg", 25, width=len(image.T), height=len(image), pix_fmt="yuvj420p")
            packet.pts = packet.dts = 0
            video.mux(packet)
    else:
        path.write_bytes(data)
    return path


@pytest.mark.parametrize("name", ["ybr.dcm", "grey.dcm", "inverted.dcm", "ybr.jpg", "grey.jpg", "ybr.avi"])
def test_a_jpeg_that_lost_bytes_is_an_error(tmp_path, still, reference, name):
    image = 255 - still.image if name == "inverted.dcm" else still.image
    assert_same(measure(save_jpeg(tmp_path / name, image, bytes), mm_per_px=MM_PER_PX), reference)
    for at in np.random.default_rng(0).integers(2000, 30000, 6):
        path = save_jpeg(tmp_path / name, image, lambda data, at=at: data[:at] + bytes(4096) + data[at + 4096 :])
        assert measure(path).status == "error"


@pytest.mark.parametrize("name", ["ybr.dcm", "grey.dcm", "ybr.jpg"])
@pytest.mark.parametrize("marker", [b"\xff\xdb", b"\xff\xd9"])
def test_padding_inside_a_jpeg_changes_nothing(tmp_path, still, name, marker):
    clean = measure(save_jpeg(tmp_path / name, still.image, bytes))
    padded = measure(save_jpeg(tmp_path / name, still.image, lambda data: data.replace(marker, bytes(40) + marker, 1)))
    assert padded.status == "ok"
    assert np.array_equal(padded.walls, clean.walls)


def test_declared_sizes_past_the_limits_are_refused_under_a_cap(tmp_path, still):
    for name, changes in {"wide": {"Rows": 65000, "Columns": 65000}, "long": {"NumberOfFrames": 2**30}}.items():
        header = dicom([still.image], jpeg=True)
        header.update(changes)
        save_dicom(tmp_path / f"{name}.dcm", header)
    Image.new("1", (30000, 30000)).save(tmp_path / "huge.png")

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    assert (
        run("carotid-marl", "measure", tmp_path, "--out", tmp_path / "out", check=False, preexec_fn=cap).returncode == 1
    )
    assert [(row["status"], "limit" in row["reason"]) for row in by_name(tmp_path / "out").values()] == [
        ("refused", True)
    ] * 3
