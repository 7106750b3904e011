"""One model's way from a picture to matches, and from pictures to shots."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from fsl_runtime.embedder import Embedder, batches
from fsl_runtime.finders.base import Finder, Region
from fsl_runtime.gallery.records import encode_crop
from fsl_runtime.images import Picture
from fsl_runtime.matching.backdrop import BackdropCheck
from fsl_runtime.matching.matcher import Matcher
from fsl_runtime.resizing import resize
from fsl_runtime.results import Box, Candidate, Match

REGIONS_AT_ONCE = 64


class Reranker(Protocol):
    def rerank(self, regions: list[Region], matches: list[Match]) -> list[Match]:
        """A second look at each region's best candidates."""


class Draft(NamedTuple):
    """A shot before it is stored."""

    vectors: np.ndarray
    crop: Callable[[], bytes]
    """Encodes the picture from which `shot_vectors` gives the vectors again."""
    concerns: tuple[tuple[str, str], ...]


class Pipeline:
    def __init__(self, finder: Finder, embedder: Embedder, matcher: Matcher) -> None:
        self.finder, self.embedder, self.matcher = finder, embedder, matcher
        self.reranker: Reranker | None = None
        self.backdrop: BackdropCheck | None = None

    def recognize(self, picture: Picture, boxes: list[Box] | None = None) -> list[Match]:
        return self.identify(self.finder.find(picture, boxes))

    def identify(self, regions: list[Region]) -> list[Match]:
        return [match for batch in batches(regions, REGIONS_AT_ONCE) for match in self._identify(batch)]

    def _identify(self, regions: list[Region]) -> list[Match]:
        inputs = [resize(region.pixels, self.embedder.card.input_size) for region in regions]
        vectors = self.embedder.queries(inputs)
        matches = self.matcher.match(vectors, [region.box for region in regions])
        if self.reranker:
            matches = self.reranker.rerank(regions, matches)
        if self.backdrop:
            revision = self.matcher.refresh()
            matches = [self.backdrop.checked(*seen, revision) for seen in zip(matches, inputs, vectors, strict=True)]
        return matches

    def embed(self, pictures: Iterable[Picture]) -> np.ndarray:
        return self.embedder.queries(self.finder.select(picture, None, None).pixels for picture in pictures)

    def draft(self, picture: Picture, box: Box | None, mask: np.ndarray | None, negative: bool) -> Draft:
        region = self.finder.select(picture, box, mask)
        (vectors,) = self.shot_vectors([Picture(region.pixels, picture.name)])
        return Draft(vectors, lambda: encode_crop(region.pixels), region.concerns)

    def shot_vectors(self, crops: list[Picture]) -> np.ndarray:
        """(crops, rows, width): what a gallery stores for each crop."""
        return self.embedder.shots(crop.pixels for crop in crops)[:, None]

    def resembled(self, shots: list[np.ndarray]) -> list[Sequence[Candidate]]:
        """For each shot's vectors, the labels that are most like it, best first."""
        matches = self.matcher.match(np.array([rows[0] for rows in shots]), [Box(0, 0, 0, 0)] * len(shots))
        return [match.candidates for match in matches]

    def close(self) -> None:
        self.finder.close()
        self.embedder.backend.close()
