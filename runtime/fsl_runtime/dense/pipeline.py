"""A dense model's way from a picture to outlined matches, and from pictures to codes."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from fsl_runtime.dense import shot_pictures
from fsl_runtime.dense.codes import code_of, details_of
from fsl_runtime.dense.cutout import cut_out
from fsl_runtime.dense.edges import outline
from fsl_runtime.dense.matcher import CodeMatcher
from fsl_runtime.dense.patches import PatchEncoder
from fsl_runtime.errors import InputError
from fsl_runtime.finders.crop import CropFinder
from fsl_runtime.geometry import bounding_box, cut, inner_point, whole
from fsl_runtime.images import Picture
from fsl_runtime.matching.decision import decide
from fsl_runtime.pipeline import Draft, Pipeline
from fsl_runtime.results import Box, Candidate, Match

# A picture that is more opaque than this is a photo with rounded corners or the like, and no cut-out.
CUT_OUT_OPACITY = 0.97


class DensePipeline(Pipeline):
    embedder: PatchEncoder
    matcher: CodeMatcher

    def __init__(self, encoder: PatchEncoder, matcher: CodeMatcher) -> None:
        super().__init__(CropFinder(), encoder, matcher)

    def recognize(self, picture: Picture, boxes: list[Box] | None = None) -> list[Match]:
        """Every instance in the picture or, each searched as a picture of its own, in the boxes."""
        return [match for region in self.finder.find(picture, boxes) for match in self._search(picture, region.box)]

    def _search(self, picture: Picture, window: Box) -> Iterable[Match]:
        pixels, rule = cut(picture.pixels, window), self.matcher.rule
        patches = self.embedder.encode(pixels)
        for find, candidates in self.matcher.instances(patches):
            place, inside = outline(pixels, patches, find.region, find.margins)
            if inside.any():
                tight = bounding_box(inside)
                box = tight._replace(x=window.x + place.x + tight.x, y=window.y + place.y + tight.y)
                mask = np.zeros(picture.pixels.shape[:2], bool)
                cut(mask, box)[:] = cut(inside, tight)
                match = decide(candidates, rule.threshold, rule.margin, box)
                yield replace(match, mask=mask, point=inner_point(mask, box))

    def draft(self, picture: Picture, box: Box | None, mask: np.ndarray | None, negative: bool) -> Draft:
        area = box or whole(picture.pixels)
        boxed = area != whole(picture.pixels)
        thing = np.zeros(picture.pixels.shape[:2], bool)
        cut(thing, area)[:] = True if mask is None else cut(mask, area)
        if not thing.any():
            raise InputError(f"The box in {picture.name} lies outside its mask or opaque part. Give just one of them.")
        unmarked = mask is None or (mask is picture.visible and cut(mask, area).mean() > CUT_OUT_OPACITY)
        concerns: tuple[tuple[str, str], ...] = ()
        if unmarked and (boxed or not negative):  # all of an unmarked negative is to be ignored
            separated = cut_out(self.embedder, picture.pixels, area)
            if separated is None:
                advice = (
                    f"Nothing stands out in {'the box in ' * boxed}{picture.name}, so all of it was enrolled. "
                    "If it holds more than the thing, give a tighter box or a mask."
                )
                concerns = (("background", advice),)
            else:
                thing = separated
        pixels, thing = shot_pictures.framed(picture, thing)
        crop = functools.partial(shot_pictures.encode, pixels, thing)
        return Draft(code_of(self.embedder, pixels, thing), crop, concerns)

    def shot_vectors(self, crops: list[Picture]) -> np.ndarray:
        return np.array([code_of(self.embedder, *shot_pictures.decode(crop)) for crop in crops])

    def resembled(self, shots: list[np.ndarray]) -> list[Sequence[Candidate]]:
        return [self.matcher.resembled(details_of(code)) for code in shots]
