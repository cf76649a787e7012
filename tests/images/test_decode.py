"""The same picture gives the same pixels, however it was saved."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from eigenlens import InputError, UnreadableImageError, load_images
from eigenlens.images.source import ImageSource

RNG = np.random.default_rng(0)
COLOUR = RNG.integers(0, 256, (20, 30, 3), dtype=np.uint8)
GREY = COLOUR[..., :1]
DEEP = RNG.integers(0, 4096, (20, 30, 13), dtype=np.uint16)
ALPHA = RNG.choice(np.array([0, 90, 255], np.uint8), (20, 30, 1))


def read(path, **options):
    return ImageSource([path], **options).read(0)


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


def over_white(colour, alpha, white=255):
    return np.rint(colour * (alpha / white) + (white - alpha)).astype(colour.dtype)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "BMP", "WEBP", "PPM", "GIF"])
def test_lossless_formats_whatever_the_suffix(tmp_path, kind):
    picture = COLOUR // 64 * 64  # few enough colours for a palette
    Image.fromarray(picture).save(tmp_path / "a.JPG", kind, lossless=True)
    assert_same(read(tmp_path / "a.JPG"), picture)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}])
def test_jpeg_is_what_pillow_decodes(tmp_path, mode, options):
    Image.fromarray(COLOUR).convert(mode).save(tmp_path / "a.jpg", **options)
    with Image.open(tmp_path / "a.jpg") as image:
        expected = np.atleast_3d(image.convert("L" if mode == "L" else "RGB"))
    assert_same(read(tmp_path / "a.jpg"), expected)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_orientation(tmp_path, orientation, suffix, mode):
    path, exif = tmp_path / f"a.{suffix}", Image.Exif()
    exif[274] = orientation
    Image.fromarray(COLOUR).convert("RGB" if suffix == "jpg" else mode).save(path, exif=exif)
    with path.open("rb") as file, Image.open(file) as image:
        expected = np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    pixels, shape = ImageSource([path]).read_with_shape(0)
    assert_same(pixels, expected)
    assert shape == ((20, 30) if orientation < 5 else (30, 20))
    with path.open("rb") as file, Image.open(file) as image:
        assert_same(read(image), expected)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("mode", ["1", "P", "L"])
def test_small_modes(tmp_path, suffix, mode):
    image = Image.fromarray(COLOUR).convert(mode)
    image.save(tmp_path / f"a.{suffix}")
    expected = np.atleast_3d(image.convert("RGB" if mode == "P" else "L"))
    assert_same(read(tmp_path / f"a.{suffix}"), expected)


def test_tiff_colour_models(tmp_path):
    Image.fromarray(COLOUR).convert("CMYK").save(tmp_path / "a.tif")
    assert_same(read(tmp_path / "a.tif"), COLOUR)
    inks = np.dstack([65535 - DEEP[..., :3], np.zeros_like(DEEP[..., 0])])
    tifffile.imwrite(tmp_path / "a.tif", inks, photometric="separated")
    assert_same(read(tmp_path / "a.tif"), DEEP[..., :3])
    for grey, white in ((GREY, 255), (DEEP[..., :1], 65535)):
        tifffile.imwrite(tmp_path / "a.tif", white - grey[..., 0], photometric="miniswhite")
        assert_same(read(tmp_path / "a.tif"), grey)


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
@pytest.mark.parametrize("colour", [COLOUR, GREY], ids=["colour", "grey"])
def test_transparency_is_laid_on_white(tmp_path, suffix, colour):
    Image.fromarray(np.dstack([colour, ALPHA])).save(tmp_path / f"a.{suffix}", lossless=True)
    found = read(tmp_path / f"a.{suffix}")
    assert_same(found, np.broadcast_to(over_white(colour, ALPHA), found.shape))


@pytest.mark.parametrize(("mode", "suffix"), [("P", "gif"), ("P", "png"), ("L", "png")])
def test_a_transparent_colour_is_white(tmp_path, mode, suffix):
    image = Image.fromarray(GREY[..., 0] // 64).convert(mode)
    image.save(tmp_path / f"a.{suffix}", transparency=1)
    found = read(tmp_path / f"a.{suffix}")
    assert_same(found[..., :1], np.where(GREY // 64 == 1, 255, GREY // 64))


@pytest.mark.parametrize("n_channels", [1, 3])
def test_deep_png_and_pnm(tmp_path, n_channels):
    picture = np.ascontiguousarray(DEEP[..., :n_channels])
    alpha = ALPHA * np.uint16(257)
    header = b"P%d 30 20 65535\n"
    plain = " ".join(map(str, picture.ravel())).encode()
    for data, expected in [
        (imagecodecs.png_encode(picture), picture),
        (imagecodecs.png_encode(np.dstack([picture, alpha])), over_white(picture, alpha, 65535)),
        (header % (5 + n_channels // 3) + picture.astype(">u2").tobytes(), picture),
        (header % (2 + n_channels // 3) + plain, picture),
    ]:
        (tmp_path / "a").write_bytes(data)
        assert_same(read(tmp_path / "a"), expected)


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "f4", "f8"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("n_bands", [1, 3, 4, 13])
@pytest.mark.parametrize("planar", [False, True])
def test_tiff_keeps_depth_and_bands(tmp_path, dtype, order, n_bands, planar):
    picture = DEEP[..., :n_bands].astype(dtype)
    tifffile.imwrite(
        tmp_path / "a.tif",
        np.squeeze(np.moveaxis(picture, 2, 0) if planar else picture),
        byteorder=order,
        compression="lzw",
        photometric="rgb" if n_bands in (3, 4) else "minisblack",  # marks a fourth band as alpha
        planarconfig=None if n_bands == 1 else "separate" if planar else "contig",
    )
    assert_same(read(tmp_path / "a.tif"), picture)
    assert_same(read(tmp_path / "a.tif", bands=[n_bands, 1]), picture[..., [-1, 0]])


def test_a_fourth_band_with_a_margin_of_no_data_is_kept(tmp_path):
    picture = DEEP[..., :4].copy()
    picture[:10] = 0
    tifffile.imwrite(tmp_path / "a.tif", picture, photometric="rgb")  # marks it as alpha
    assert_same(read(tmp_path / "a.tif"), picture)
    assert_same(read(tmp_path / "a.tif", bands=[1, 2, 3]), picture[..., :3])


@pytest.mark.parametrize("suffix", ["bmp", "gif", "jpg", "png"])
def test_a_cut_header_gets_a_plain_reason(tmp_path, suffix):
    Image.fromarray(COLOUR).save(path := tmp_path / f"a.{suffix}")
    path.write_bytes(path.read_bytes()[:10])
    with pytest.raises(UnreadableImageError, match="the file is truncated or damaged"):
        read(path)


def test_naming_the_alpha_band_keeps_it(tmp_path):
    Image.fromarray(np.dstack([COLOUR, ALPHA])).save(tmp_path / "a.tif")
    assert_same(read(tmp_path / "a.tif", bands=[4, 1]), np.dstack([ALPHA, GREY]))
    with pytest.raises(UnreadableImageError, match="band 5 is wanted, but it has 3"):
        read(tmp_path / "a.tif", bands=[5])


def test_overviews_previews_and_channel_pages_are_not_stacks(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(COLOUR)
        writer.write(COLOUR[::2, ::2], subfiletype=1)
    assert_same(read(tmp_path / "a.tif"), COLOUR)
    channels = np.moveaxis(DEEP[..., :5], 2, 0)
    tifffile.imwrite(tmp_path / "a.tif", channels, imagej=True, metadata={"axes": "CYX"})
    assert_same(read(tmp_path / "a.tif"), DEEP[..., :5])
    image = Image.fromarray(COLOUR)
    image.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[image.resize((8, 8))])
    assert read(tmp_path / "a.jpg").shape == COLOUR.shape


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp"])
def test_stacks_are_refused_by_name(tmp_path, suffix):
    first, *rest = (Image.fromarray(COLOUR[..., i]) for i in range(3))
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=rest)
    with pytest.raises(UnreadableImageError, match=rf"a\.{suffix}: it is an? \w+ of 3 "):
        read(tmp_path / f"a.{suffix}")


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp", "webp", "gif", "ppm", "deep"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.9])
def test_truncated_files_are_named(tmp_path, suffix, share):
    path = tmp_path / f"a.{suffix}"
    if suffix == "deep":
        path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(DEEP[..., :3])))
    else:
        Image.fromarray(COLOUR).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UnreadableImageError) as caught:
        load_images([path])
    assert caught.value.path == str(path)


@pytest.mark.filterwarnings("ignore")  # Pillow warns about damaged metadata
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp", "webp", "gif", "ppm"])
def test_damaged_files_give_an_image_or_a_reason(tmp_path, suffix):
    Image.fromarray(COLOUR).save(path := tmp_path / f"a.{suffix}")
    data, rng, outcomes = path.read_bytes(), np.random.default_rng(0), set()
    for _ in range(100):
        at = rng.integers(min(len(data), rng.choice([40, 700])))
        path.write_bytes(data[:at] + rng.bytes(1) + data[at + 1 :])
        try:
            outcomes.add(read(path).ndim)
        except UnreadableImageError as error:
            outcomes.add(error.path)
    assert outcomes - {3} == {str(path)}


def test_reasons(tmp_path):
    (tmp_path / "page.jpg").write_text("<html>Not found</html>")
    tifffile.imwrite(tmp_path / "gaps.tif", np.full((8, 8), np.nan, np.float32))
    tifffile.imwrite(tmp_path / "edge.tif", np.full((8, 8), -3.4e38, np.float32))
    reasons = {"page.jpg": "not a whole JPEG", "gaps.tif": "NaN", "edge.tif": "it is empty"}
    for name, reason in {**reasons, "gone.png": "No such file"}.items():
        with pytest.raises(UnreadableImageError, match=reason):
            read(tmp_path / name)


def test_images_past_the_limit_are_refused_from_their_header(tmp_path):
    Image.fromarray(COLOUR).save(tmp_path / "a.png")
    png = bytearray((tmp_path / "a.png").read_bytes())
    png[16:24] = struct.pack(">II", 60000, 50000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)
    Image.fromarray(COLOUR).save(tmp_path / "a.jpg")
    jpeg = (tmp_path / "a.jpg").read_bytes()
    sizes = struct.pack(">HH", 20, 30), struct.pack(">HH", 50000, 60000)
    (tmp_path / "a.jpg").write_bytes(jpeg.replace(*sizes, 1))
    tifffile.imwrite(tmp_path / "a.tif", COLOUR)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages[0].tags["ImageWidth"].overwrite(60000)
        tiff.pages[0].tags["ImageLength"].overwrite(50000)
    for name in ("a.png", "a.jpg", "a.tif"):
        with pytest.raises(UnreadableImageError, match=r"60000 x 50000 .* 210 megapixels"):
            read(tmp_path / name)


def test_a_photo_past_pillows_own_limit_is_read(tmp_path):
    Image.new("L", (15000, 12400), 77).save(tmp_path / "a.jpg")
    limit = Image.MAX_IMAGE_PIXELS
    assert_same(load_images([tmp_path / "a.jpg"], size=4), np.full((1, 4, 4, 1), 77, np.uint8))
    assert limit == Image.MAX_IMAGE_PIXELS < 15000 * 12400 / 2


def test_every_format_shrinks_alike(tmp_path):
    smooth = Image.fromarray(COLOUR).resize((803, 531))
    smooth.save(tmp_path / "a.jpg", quality=95)
    smooth.save(tmp_path / "a.png", compress_level=1)
    source = ImageSource([tmp_path / "a.jpg", tmp_path / "a.png", np.asarray(smooth)], min_side=32)
    (jpeg, shape), png, array = source.read_with_shape(0), source.read(1), source.read(2)
    assert (shape, png.shape) == ((531, 803), (34, 51, 3))
    assert_same(png, array)
    assert np.abs(jpeg.astype(int) - png).mean() < 3


def test_awkward_public_files(data_dir):
    folder = data_dir / "formats"
    for path in (folder / "pngsuite").glob("basn*.png"):
        assert_same(read(path.with_name(path.name.replace("basn", "basi"))), read(path))
    turned = load_images(sorted(folder.glob("exif_orientation/Landscape*")), size=32)
    assert np.abs(turned.astype(int) - turned[1]).mean(axis=(1, 2, 3)).max() < 2
    deep = read(folder / "pillow/tiff_16bit_RGB.tiff")
    assert np.abs(deep / 257 - read(folder / "pillow/tiff_16bit_RGB_target.png")).max() <= 1


def photograph(side=96, **options):
    noisy = np.asarray(Image.fromarray(COLOUR).resize((side, side))) // 2
    noisy = noisy + np.random.default_rng(0).integers(0, 40, noisy.shape, np.uint8)
    Image.fromarray(noisy).save(file := io.BytesIO(), "JPEG", quality=90, **options)
    return file.getvalue()


@pytest.mark.parametrize("min_side", [None, 48, 12])
@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_with_a_hole_or_a_false_end_is_refused(min_side, options):
    data = photograph(**options)
    for at in range(700, len(data) - 300, 41):
        for damaged in (data[:at] + bytes(100) + data[at + 100 :], data[:at] + b"\xff\xd9"):
            with pytest.raises(UnreadableImageError, match="truncated or damaged"):
                read(damaged, min_side=min_side)


def test_a_hole_in_a_progressive_jpeg_is_refused():
    data = photograph(progressive=True)
    for at in range(700, len(data) - 600, 41):
        with pytest.raises(UnreadableImageError, match="truncated or damaged"):
            read(data[:at] + bytes(512) + data[at + 512 :])


def test_a_sound_jpeg_may_hold_padding_and_zeros():
    data = photograph()
    for padded in (
        data[:-2] + b"spare bytes" + data[-2:],
        data[:-2] + bytes(999) + data[-2:],
        data + bytes(999),
        photograph(comment=bytes(999)),
    ):
        assert_same(read(padded), read(data))
    for options in ({"optimize": True}, {"progressive": True}):
        Image.new("RGB", (400, 400), "white").save(flat := io.BytesIO(), "JPEG", **options)
        assert bytes(100) in flat.getvalue()
        assert (read(flat) == 255).all()


@pytest.mark.parametrize("photometric", ["palette", "miniswhite", "minisblack"])
@pytest.mark.parametrize("n_channels", [1, 5])
@pytest.mark.parametrize("dtype", ["?", "u1", "u2"])
def test_display_settings_leave_measurements_alone(tmp_path, photometric, n_channels, dtype):
    values = (DEEP[..., :n_channels] % 7).astype(dtype)
    if photometric == "palette" and dtype == "?":
        values = values.astype("u1")
    colours = RNG.integers(0, 65536, (3, 256**values.itemsize), np.uint16)
    tifffile.imwrite(
        tmp_path / "a.ome.tif",
        np.moveaxis(values, 2, 0),
        photometric=photometric,
        colormap=colours if photometric == "palette" else None,
        metadata={"axes": "CYX"},
    )
    assert_same(read(tmp_path / "a.ome.tif"), values * np.uint8(255 if values.dtype == "?" else 1))


@pytest.mark.parametrize("n_bands", [2, 5, 13])
def test_bands_written_with_tifffiles_defaults(tmp_path, n_bands):
    tifffile.imwrite(tmp_path / "a.tif", DEEP[..., :n_bands])
    assert_same(read(tmp_path / "a.tif"), DEEP[..., :n_bands])
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(DEEP[..., :n_bands], 2, 0))
    with pytest.raises(UnreadableImageError, match=f"stack of {n_bands} pages"):
        read(tmp_path / "a.tif")


@pytest.mark.parametrize("order", [1, -1])
def test_an_unmarked_thumbnail_is_no_second_page(tmp_path, order):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for page in (COLOUR, COLOUR[::2, ::2])[::order]:
            writer.write(page)
    assert_same(read(tmp_path / "a.tif"), COLOUR)


def test_a_fax_past_pillows_own_limit_is_read(tmp_path, monkeypatch):
    Image.fromarray(GREY[..., 0] > 99).save(tmp_path / "a.tif", compression="group4")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert_same(read(tmp_path / "a.tif"), (GREY > 99) * np.uint8(255))


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
def test_alpha_that_is_zero_throughout_is_unused(tmp_path, suffix):
    clear = Image.fromarray(np.dstack([COLOUR, 0 * ALPHA]))
    clear.save(tmp_path / f"a.{suffix}", lossless=True, exact=True)
    assert_same(read(tmp_path / f"a.{suffix}"), COLOUR)


@pytest.mark.parametrize("suffix", ["avif", "jp2", "j2k", "dib", "heic"])
def test_newer_and_rarer_formats(tmp_path, suffix):
    smooth = Image.fromarray(COLOUR[:2, :3]).resize((96, 64))
    if suffix == "heic":
        pytest.importorskip("pillow_heif").from_pillow(smooth).save(tmp_path / "a.heic", quality=95)
    else:
        smooth.save(tmp_path / f"a.{suffix}", quality=95)
    assert np.abs(read(tmp_path / f"a.{suffix}") - np.asarray(smooth, int)).mean() < 3


def test_deep_jpeg_2000_keeps_its_bands():
    for n_bands in (1, 3, 4, 6):
        picture = np.ascontiguousarray(DEEP[..., :n_bands])
        assert_same(read(imagecodecs.jpeg2k_encode(picture, level=0)), picture)


@pytest.mark.parametrize("kind", ["TGA", "PDF", "QOI", "PCX"])
def test_a_format_that_is_not_read_is_named(kind):
    Image.fromarray(COLOUR).save(file := io.BytesIO(), kind)
    with pytest.raises(UnreadableImageError, match=f"image 0: it is in {kind} format"):
        read(file)


def test_encoded_bytes_and_open_files(tmp_path):
    Image.fromarray(COLOUR).save(path := tmp_path / "a.png")
    data = path.read_bytes()
    with path.open("rb") as file:
        forms = [data, bytearray(data), memoryview(data), io.BytesIO(data), file, file, bytes(path)]
        assert_same(load_images(forms), np.stack([COLOUR] * len(forms)))
        for alone in (data, file):
            with pytest.raises(InputError, match=r"^.{0,99}put it in a list\.$"):
                load_images(alone)
    with pytest.raises(InputError, match="cannot be read"):
        load_images([file])
    with path.open() as text, pytest.raises(InputError, match="open it with 'rb'"):
        load_images([text])
