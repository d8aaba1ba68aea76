"""Writing a loop as scanners, recorders and converters do, and reading its pixels back."""

from io import BytesIO

import av
import cv2
import numpy as np
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from carotid_marl.scans.options import ScanOptions
from carotid_marl.scans.reader import open_scan
from carotid_marl.scans.scan import grey
from tests.helpers import dicom, save_dicom

FPS = 25
NATIVE = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
)
LOSSLESS = (uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless)
VIDEOS = {  # The file's name, then its container, codec and options.
    "a.mp4": ("mp4", "libx264", {}),
    "faststart.mp4": ("mp4", "libx264", {"movflags": "faststart"}),
    "fragmented.mp4": ("mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
    "a.mov": ("mov", "mjpeg", {"movflags": "faststart"}),
    "a.avi": ("avi", "mpeg4", {}),
    "mjpeg.avi": ("avi", "mjpeg", {}),
    "a.mkv": ("matroska", "libx264", {}),
    "live.mkv": ("matroska", "ffv1", {"live": "1"}),
    "a.wmv": ("asf", "wmv2", {}),
    "a.mpg": ("mpeg", "mpeg2video", {}),
    "a.ts": ("mpegts", "libx264", {}),
    "a.MTS": ("mpegts", "libx264", {"mpegts_m2ts_mode": "1"}),
    "a.flv": ("flv", "libx264", {}),
    "a.mxf": ("mxf", "mpeg2video", {}),
}
PAGES = ("a.tiff", "deep.tiff", "a.gif", "a.png", "a.webp")


def read_back(path):
    """The scan, its frames in grey, and their times."""
    scan = open_scan(path, ScanOptions())
    frames = list(scan.frames())
    return scan, np.array([grey(frame.decode()) for frame in frames], int), np.array([frame.time_s for frame in frames])


def thrice(pixels):
    return np.repeat(pixels[..., None], 3, -1)


def as_ybr(pixels):
    return np.stack([pixels, *np.full((2, *pixels.shape), 128, np.uint8)], -1)


def as_422(pixels):
    pairs = pixels.reshape(-1, 2)
    return np.hstack([pairs, np.full_like(pairs, 128)])


def jpeg(image, **options):
    Image.fromarray(image).save(data := BytesIO(), "JPEG", quality=97, **options)
    return data.getvalue()


def with_pixels(loop, values, colours, bits=8, **attributes):
    """A header for `loop` that holds `values` byte for byte."""
    header = dicom(loop, FPS)
    header.PhotometricInterpretation, header.SamplesPerPixel = colours, 3 if colours[:3] in ("RGB", "YBR") else 1
    header.BitsAllocated, header.BitsStored, header.HighBit = 8 * values.itemsize, bits, bits - 1
    header.PixelRepresentation, header.PlanarConfiguration = int(values.dtype.kind == "i"), 0
    header.add_new("PixelData", "OB" if values.itemsize == 1 else "OW", values.tobytes())
    header.update(attributes)
    return header


def with_jpegs(loop, frames, colours="YBR_FULL_422", **packing):
    header = with_pixels(loop, loop, colours)
    header.file_meta.TransferSyntaxUID, header.PixelData = uid.JPEGBaseline8Bit, encapsulate(frames, **packing)
    return header


def write_video(path, loop, container, codec, options):
    with av.open(str(path), "w", container, options=options) as video:
        quality = {"crf": "8", "preset": "veryfast"} if codec == "libx264" else {"qmin": "1", "qmax": "2"}
        stream = video.add_stream(codec, FPS, quality | {"g": "3", "threads": "1"})
        stream.codec_context.height, stream.codec_context.width = loop.shape[1:]
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for image in loop:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "gray")))
        video.mux(stream.encode())
    return path


def write_pages(path, loop):
    pages = [Image.fromarray(image.astype(np.uint16) * 16 if path.stem == "deep" else image) for image in loop]
    pages[0].save(path, save_all=True, append_images=pages[1:], lossless=True)
    return path


def random_dicom(rng, loop, syntax):
    """A valid header with this transfer syntax, and a random colour space, bit depth and packing."""
    if syntax == uid.JPEGBaseline8Bit:
        colours = str(rng.choice(["MONOCHROME2", "MONOCHROME1", "YBR_FULL_422", "RGB"]))
        images = {"MONOCHROME2": loop, "MONOCHROME1": 255 - loop}.get(colours, thrice(loop))
        frames = [jpeg(image, keep_rgb=colours == "RGB") for image in images]
        return with_jpegs(loop, frames, colours, fragments_per_frame=rng.integers(1, 4), has_bot=rng.random() < 0.5)
    spaces = ["MONOCHROME2", "MONOCHROME1", "RGB", "YBR_FULL", *["YBR_FULL_422"] * (syntax in NATIVE)]
    colours = str(rng.choice(spaces))
    if colours.startswith("YBR"):
        header = with_pixels(loop, (as_ybr if colours == "YBR_FULL" else as_422)(loop), colours)
    else:
        bits = int(rng.choice([8, 10, 12, 16]))
        values = ((255 - loop if colours == "MONOCHROME1" else loop) * ((2**bits - 1) / 255)).round()
        planar = colours == "RGB" and syntax in NATIVE and rng.random() < 0.5
        values = np.stack([values] * 3, 1 if planar else -1) if colours == "RGB" else values
        values = values.astype("u1" if bits == 8 else ">u2" if syntax == uid.ExplicitVRBigEndian else "<u2")
        header = with_pixels(loop, values, colours, bits, PlanarConfiguration=int(planar))
    if syntax in NATIVE:
        header.file_meta.TransferSyntaxUID = syntax
    else:
        header.compress(syntax)
    return header


KINDS = (*NATIVE, *LOSSLESS, uid.JPEGBaseline8Bit, uid.MPEG4HP41, *VIDEOS, *PAGES)


def export(rng, folder, loop, kind):
    if kind in VIDEOS:
        return write_video(folder / kind, loop, *VIDEOS[kind])
    if kind in PAGES:
        return write_pages(folder / kind, loop)
    if kind == uid.MPEG4HP41:
        stream = export(rng, folder, loop, str(rng.choice(["a.mp4", "a.ts"]))).read_bytes()
        header = with_jpegs(loop, [stream], "YBR_PARTIAL_420", fragments_per_frame=2, has_bot=False)
        header.file_meta.TransferSyntaxUID = kind
        return save_dicom(folder / "IM0001", header)
    return save_dicom(folder / "IM0001", random_dicom(rng, loop, kind))


def write_deep_colour(path, image):
    cv2.imencode(path.suffix, thrice(image))[1].tofile(path)
    return path
