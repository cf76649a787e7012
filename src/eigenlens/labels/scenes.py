"""Find scenes, pair them with their labels, and draw a sample of the labelled pixels."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens._core.cautions import Caution
from eigenlens._core.errors import InputError
from eigenlens._core.progress import reporting
from eigenlens._core.text import count, percent
from eigenlens.datasets.exclusion import Exclusion
from eigenlens.datasets.extras import subject
from eigenlens.datasets.walk import Folder
from eigenlens.images.georeference import Georeference
from eigenlens.images.raster import Raster
from eigenlens.images.raster_files import GDAL_SUFFIXES, open_raster
from eigenlens.images.reading import Reading
from eigenlens.labels.masks import Mask, mask_value, open_mask, unlabelled_values, value_names
from eigenlens.labels.vectors import VECTOR_SUFFIXES, Outlines, Vectors

MAX_CLASSES = 255
_SCENE_SUFFIXES = (*GDAL_SUFFIXES, ".gtif", ".svs", ".ndpi", ".btf")


def is_several(scenes: Any) -> bool:
    """Whether this is a folder, or a list or a batch of scenes."""
    if isinstance(scenes, str | os.PathLike):
        return Path(scenes).is_dir()
    if isinstance(scenes, np.ndarray):
        return scenes.ndim == 4 or scenes.dtype.kind in "OU"
    return isinstance(scenes, list | tuple)


def find_scenes(scenes: Any) -> list[Any]:
    """Each scene by itself, with folders replaced by the rasters under them."""
    if not is_several(scenes):
        if isinstance(scenes, str | os.PathLike) and not Path(scenes).exists():
            raise InputError(f"There is no file or folder {os.fspath(scenes)}.")
        return [os.fspath(scenes) if isinstance(scenes, os.PathLike) else scenes]
    if not isinstance(scenes, str | os.PathLike):
        found = [scene for member in scenes for scene in find_scenes(member)]
    else:
        others = (p for p in Path(scenes).rglob("[!.]*") if p.suffix.lower() in _SCENE_SUFFIXES)
        images = Folder(os.fspath(scenes), Exclusion(None)).walk()
        found = sorted(set(map(os.path.normpath, [*images, *map(str, others)])))
    if not found:
        raise InputError(f"There are no scenes in {scenes}.")
    return found


@dataclass(frozen=True, eq=False)
class LabelledPixels:
    """A sample of the labelled pixels, in which rare classes are over-represented."""

    classes: np.ndarray
    class_counts: np.ndarray  # of all the labelled pixels
    scenes: np.ndarray  # (n,)
    places: np.ndarray  # (n, 2): the row and the column
    labels: np.ndarray  # (n,), as positions in classes
    share: float  # of the scenes' pixels that are labelled


class LabelledScenes:
    """Scenes with their labels; see `SceneClassifier.fit` for the arguments."""

    def __init__(
        self,
        scenes: Any,
        labels: Any,
        reading: Reading,
        *,
        field: str | None,
        layer: str | None,
        no_data: float | None,
    ) -> None:
        self.scenes, self.reading, self.no_data = find_scenes(scenes), reading, no_data
        self.cautions: list[Caution] = []
        self.name = os.fspath(labels) if isinstance(labels, str | os.PathLike) else "the labels"
        if self.name.lower().endswith(VECTOR_SUFFIXES):
            self.vectors: Vectors | None = Vectors.read(find_scenes(labels)[0], field, layer)
            self.masks = [None] * len(self.scenes)
        elif field is not None or layer is not None:
            raise InputError(f"Only polygons and points have fields and layers, not {self.name}.")
        else:
            self.vectors, self.masks = None, self._pair(labels, is_several(scenes))

        self.shares_labels = len(set(map(id, self.masks))) < len(self.scenes)
        self.georeferences: list[Georeference | None] = []  # known once they have been sampled

    def open_scene(self, index: int) -> Any:
        """A context that gives the scene's `Raster`."""
        return open_raster(self.scenes[index], self.reading, no_data=self.no_data)

    def sample(self, size: int, seed: int, *, unlabelled: Any, class_names: Any) -> LabelledPixels:
        """About ``size`` pixels at most, shared among the classes by the roots of their sizes."""
        names = _read_class_names(class_names)
        blocks, are_marked, n_pixels = self._count()
        totals = sum((tally for own in blocks for _, tally in own), Counter[int]())
        if not totals:
            first = self.scenes[0] if isinstance(self.scenes[0], str) else "the scene"
            raise InputError(
                f"There is no overlap between {self.name} and "
                f"{first if len(self.scenes) == 1 else 'the scenes'}: "
                "no pixel has both a label and data."
            )
        values, called = self._classes(totals, are_marked, unlabelled, names)
        counts = np.array([totals[value] for value in values])
        rates = np.minimum(1, size / np.sqrt(counts).sum() / np.sqrt(counts))
        rng, drawn = np.random.default_rng(seed), []
        for index in (index for index, own in enumerate(blocks) if own):
            with self._open(index) as (scene, labels):
                for block, tally in blocks[index]:
                    present = [label for label, value in enumerate(values) if value in tally]
                    if present and (window := _labels_on_data(scene, labels, block)):
                        for label in present:
                            places = np.flatnonzero((window[0] == values[label]) & window[1])
                            n_drawn = int(len(places) * rates[label] + rng.random())
                            places = rng.choice(places, n_drawn, replace=False)
                            y, x = np.divmod(places, window[0].shape[1])
                            y, x = y + block[0].start, x + block[1].start
                            drawn.append(np.broadcast_arrays(index, y, x, label))
        numbers, rows, columns, positions = np.hstack(drawn)
        classes, merged = np.unique(called, return_inverse=True)  # values may share a name
        if len(classes) < 2:
            raise InputError(
                f"Training needs two classes, but the only one in {self.name} that covers any "
                f"pixel is {classes.tolist()[0]!r}."
            )
        counts = np.bincount(merged, counts).astype(np.int64)
        share = float(counts.sum() / n_pixels)
        places = np.column_stack([rows, columns])
        return LabelledPixels(classes, counts, numbers, places, merged[positions], share)

    def _pair(self, labels: Any, are_several: bool) -> list[Any]:
        """A mask for each scene. Those of a folder go by name, and scenes without one go."""
        is_batch = are_several and isinstance(labels, np.ndarray) and labels.ndim == 3
        masks = find_scenes(list(labels) if is_batch else labels)
        if not (isinstance(labels, str | os.PathLike) and Path(labels).is_dir()):
            if len(masks) == 1 or len(masks) == len(self.scenes):
                return masks * (len(self.scenes) // len(masks))
            raise InputError(
                f"There are {count(len(self.scenes), 'scene')}, but {count(len(masks), 'mask')}."
            )
        if not all(isinstance(scene, str) for scene in self.scenes):
            raise InputError("A folder of masks goes with files, by name: give arrays a list.")
        inside = {os.path.realpath(mask) for mask in masks}
        scenes = [scene for scene in self.scenes if os.path.realpath(scene) not in inside]
        by_stem, by_subject = defaultdict(list), defaultdict(list)
        for mask in masks:
            by_stem[Path(mask).stem].append(mask)
            by_subject[subject(mask)].append(mask)
        pairs = {
            scene: _only_mask(scene, by_stem[Path(scene).stem] or by_subject[subject(scene)])
            for scene in scenes
        }
        self.scenes = [scene for scene in scenes if pairs[scene]]
        if not self.scenes:
            raise InputError(
                f"No mask in {self.name} is named as a scene outside it is: "
                "the mask of a.jpg is a.png or a_mask.png, in a folder of its own."
            )
        if lacking := [scene for scene in scenes if not pairs[scene]]:
            message = f"Left out {count(len(lacking), 'scene')} with no mask, such as {lacking[0]}."
            self.cautions.append(Caution("labels", message))
        return [pairs[scene] for scene in self.scenes]

    @contextmanager
    def _open(self, index: int) -> Iterator[tuple[Raster, Mask | Outlines]]:
        with self.open_scene(index) as scene:
            if self.vectors is not None:
                yield scene, self.vectors.over(scene)
            else:
                with open_mask(self.masks[index], scene) as mask:
                    yield scene, mask

    def _count(self) -> tuple[list[list[tuple[Any, Counter[int]]]], bool, int]:
        """The values in each scene's blocks, whether masks mark the unlabelled, and the pixels."""
        blocks: list[list[tuple[Any, Counter[int]]]] = [[] for _ in self.scenes]
        are_marked, n_pixels, seen = False, 0, set[int]()
        with reporting("Reading labels", len(self.scenes)) as advance:
            for index, own in enumerate(blocks):
                with self._open(index) as (scene, labels):
                    self.georeferences.append(scene.georeference)
                    n_pixels += scene.shape[0] * scene.shape[1]
                    for block in scene.blocks():
                        if (window := _labels_on_data(scene, labels, block)) and (
                            tally := _tally(*window)
                        ):
                            own.append((block, tally))
                            seen.update(tally)
                        if len(seen) > MAX_CLASSES + 1:
                            raise InputError(
                                f"There are over {MAX_CLASSES} different values in {self.name}: "
                                "labels have one value a class, and are not saved as JPEG."
                            )
                are_marked |= isinstance(labels, Mask) and labels.marks_unlabelled
                advance(1)
        return blocks, are_marked, n_pixels

    def _classes(
        self, totals: Counter[int], are_marked: bool, unlabelled: Any, names: Mapping[int, Any]
    ) -> tuple[list[int], list[Any]]:
        """The values that are classes, and what each is called."""
        values = sorted(totals)
        if not isinstance(unlabelled, list | tuple | set | None):
            unlabelled = [unlabelled]
        if self.vectors is not None:
            known = self.vectors.classes.tolist()
            if lost := [name for value, name in enumerate(known) if value not in totals]:
                message = f"No pixel lies in a shape of {', '.join(map(repr, lost))}."
                self.cautions.append(Caution("labels", message))
            left_out = [v for v in values if str(known[v]) in map(str, unlabelled or ())]
            shown = keys = [known[value] for value in values]
        else:
            shown, keys = value_names(values), values
            if unlabelled is not None:
                left_out = [mask_value(value) for value in unlabelled]
            elif (left_out := unlabelled_values(values, are_marked, names)) and not names:
                share = percent(totals[left_out[0]] / totals.total())
                message = (
                    f"The value {shown[values.index(left_out[0])]}, on {share} of the pixels, was "
                    "taken for unlabelled. If it is a class, set unlabelled to another, or none."
                )
                self.cautions.append(Caution("labels", message))
        kept = [place for place, value in enumerate(values) if value not in left_out]
        if not kept:
            raise InputError(f"Every pixel of {self.name} is unlabelled.")
        if names and (unnamed := [shown[place] for place in kept if keys[place] not in names]):
            raise InputError(f"The class names have none for the label {unnamed[0]!r}.")
        return [values[i] for i in kept], [names[keys[i]] if names else shown[i] for i in kept]


def _only_mask(scene: str, masks: list[str]) -> str | None:
    """Of masks with a scene's name, the one whose folders are named most like the scene's."""
    shared = [len(set(Path(mask).parent.parts) & set(Path(scene).parent.parts)) for mask in masks]
    best = [mask for mask, n in zip(masks, shared, strict=True) if n == max(shared)]
    if len(best) > 1:
        raise InputError(f"Both {best[0]} and {best[1]} could be the mask of {scene}.")
    return best[0] if best else None


def _labels_on_data(
    scene: Raster, labels: Mask | Outlines, block: tuple[slice, ...]
) -> tuple[np.ndarray, np.ndarray] | None:
    """A block's labels, and where it has both a label and data; None if it has no labels."""
    if (found := labels.read(*block)) is None or not found[1].any():
        return None
    missing = scene.read(*block).missing()
    return found if missing is None else (found[0], found[1] & ~missing)


def _tally(values: np.ndarray, is_there: np.ndarray) -> Counter[int]:
    """Labels come in long runs, which are far fewer to sort than the pixels."""
    values = values[is_there]
    starts = np.flatnonzero(np.r_[len(values) > 0, values[1:] != values[:-1]])
    found, which = np.unique(values[starts], return_inverse=True)
    counts = np.bincount(which, np.diff(starts, append=len(values))).astype(int)
    return Counter(dict(zip(found.tolist(), counts.tolist(), strict=True)))


def _read_class_names(names: Any) -> dict[int, Any]:
    """By value. A list, or the lines of a file, count from 0."""
    if isinstance(names, str | os.PathLike):
        try:
            names = [line.strip() for line in Path(names).read_text("utf-8-sig").splitlines()]
        except (OSError, UnicodeError) as error:
            raise InputError(f"Cannot read the class names in {names}: {error}.") from None
    if isinstance(names, Mapping):
        return {mask_value(value): name for value, name in names.items()}
    if isinstance(names, Sequence | np.ndarray | None):
        return {value: name for value, name in enumerate(() if names is None else names) if name}
    raise InputError(f"class_names must be a list, a dict or a file's path, not {names!r}.")
