"""The object finder: proposes a box for any thing, whatever its kind."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from fsl_runtime.backends.base import Backend
from fsl_runtime.finders.base import NO_HINTS, Hints, Region
from fsl_runtime.finders.crop import CropFinder
from fsl_runtime.finders.object_scan import DEFAULT_MIN_SIZE, scan
from fsl_runtime.finders.usable_shots import check_usable
from fsl_runtime.geometry import area, clipped, containment, cut, shared_area, whole
from fsl_runtime.images import Picture
from fsl_runtime.results import Box

PROPOSALS_PER_TILE, PROPOSALS_PER_PLACE = 48, 3
# A picture that is more opaque than this is a photo with rounded corners or the like, and no cut-out.
CUT_OUT_OPACITY = 0.97
# A thing stands out with this objectness, and this many times the salience of anything apart from it.
SUBJECT_OBJECTNESS, SUBJECT_LEAD = 0.5, 2.0
# Salience falls off from the picture's centre as a Gaussian with this deviation, in shares of its sides.
CENTRE_DEVIATION = 0.25
TIGHTENING_MARGIN, TIGHT_SHARE = 0.25, 0.8


class ObjectFinder(CropFinder):
    """Proposes the whole picture, then its likeliest things. Callable from any thread."""

    def __init__(self, backend: Backend, min_size: float = DEFAULT_MIN_SIZE) -> None:
        self.backend, self.min_size = backend, min_size

    def _regions(self, pixels: np.ndarray, hints: Hints) -> list[Region]:
        if hints.boxes is not None:
            return super()._regions(pixels, hints)
        # Following a track, its thing is worth a look however many others rank above it.
        count = PROPOSALS_PER_TILE * (1 if hints.places is None else 3)
        boxes, objectness = scan(self.backend, pixels, self.min_size, count)
        things = [
            Region(box, cut(pixels, box), objectness=sureness)
            for box, sureness in zip(map(Box._make, boxes.tolist()), objectness.tolist(), strict=True)
            if box != whole(pixels)
        ]
        regions = [*super()._regions(pixels, hints), *things]
        return regions if hints.places is None else _nearest(regions, hints.places)

    def select(self, picture: Picture, box: Box | None, mask: np.ndarray | None) -> Region:
        if box or (mask is not None and not (mask is picture.visible and mask.mean() > CUT_OUT_OPACITY)):
            region = super().select(picture, box, mask)
        else:
            regions = self._regions(picture.pixels, NO_HINTS)
            if (region := regions[subject_of(regions)]) is regions[0]:
                advice = (
                    f"No one thing stands out in {picture.name}, so all of it was enrolled. "
                    "If it shows more than the thing, enroll it with a box instead."
                )
                region = replace(region, concerns=(("background", advice),))
        check_usable(
            region.pixels, picture.name if region.box == whole(picture.pixels) else f"the box in {picture.name}"
        )
        return region

    def tightened(self, crop: np.ndarray) -> np.ndarray | None:
        """The thing in the middle of a loose crop, as this finder would box it; None if the crop is tight already."""
        # In a plain margin, a thing that fills the crop is still seen as one, and outranks its parts.
        down, across = (round(TIGHTENING_MARGIN * side) for side in crop.shape[:2])
        colour = np.median(np.concatenate([crop[0], crop[-1], crop[:, 0], crop[:, -1]]), axis=0).tolist()
        framed = cv2.copyMakeBorder(crop, down, down, across, across, cv2.BORDER_CONSTANT, value=colour)
        regions = self._regions(framed, NO_HINTS)
        box = regions[subject_of(regions)].box
        box = clipped(box._replace(x=box.x - across, y=box.y - down), crop)
        middle = Box(crop.shape[1] // 2, crop.shape[0] // 2, 1, 1)
        return cut(crop, box) if shared_area(box, middle) and area(box) < TIGHT_SHARE * area(whole(crop)) else None

    def close(self) -> None:
        self.backend.close()


def subject_of(regions: Sequence[Region]) -> int:
    """The index of what a picture is of: a clear, large, central thing with no rival, or else 0, the whole picture."""
    if len(regions) < 2:
        return 0
    boxes = np.array([region.box for region in regions[1:]]) / np.tile(regions[0].box[2:], 2)
    objectness = np.array([region.objectness for region in regions[1:]])
    off_centre = np.square(boxes[:, :2] + boxes[:, 2:] / 2 - 0.5).sum(axis=1)
    salience = objectness**3 * np.sqrt(boxes[:, 2:].prod(axis=1)) * np.exp(-off_centre / (2 * CENTRE_DEVIATION**2))
    best = int(salience.argmax())
    apart = np.maximum(containment(boxes, boxes[best])[:, 0], containment(boxes[best], boxes)[0]) < 0.5
    clear = objectness[best] > SUBJECT_OBJECTNESS and salience[best] > SUBJECT_LEAD * salience[apart].max(initial=0)
    return best + 1 if clear else 0


def _nearest(regions: list[Region], places: Sequence[Box]) -> list[Region]:
    """The few regions that are most like each place in position and size."""
    boxes, expected = np.array([region.box for region in regions]), np.reshape(places, (-1, 1, 4))
    shifts = (boxes[:, :2] + boxes[:, 2:] / 2 - expected[..., :2] - expected[..., 2:] / 2) / expected[..., 2:]
    costs = np.abs(shifts).sum(axis=2) + np.abs(np.log(boxes[:, 2:] / expected[..., 2:])).sum(axis=2)
    costs -= np.log([region.objectness for region in regions]) / 2
    return [regions[index] for index in np.unique(costs.argsort(axis=1)[:, :PROPOSALS_PER_PLACE])]
