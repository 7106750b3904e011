"""Withdraws a label that a frame owes to the backdrop alone.

Before a fixed camera, a small thing is little of its shot's vector, so the empty scene and other things score high too.
"""

import functools
from dataclasses import replace

import numpy as np

from fsl_runtime.gallery.blocks import unpack_vectors
from fsl_runtime.gallery.database import BusyError
from fsl_runtime.gallery.records import label_key
from fsl_runtime.gallery.store import Gallery
from fsl_runtime.images import load_image
from fsl_runtime.matching.colour_loss import Scene
from fsl_runtime.matching.planes import dots
from fsl_runtime.resizing import resize
from fsl_runtime.results import Match

# The colour loss that withdraws a label at a score of 1 and at LOW_SCORE, and in proportion between them.
LOSS_AT_ONE, LOSS_AT_LOW_SCORE, LOW_SCORE = 0.33, 0.15, 0.65
# Above this, a frame is all but the shot itself.
UNCHANGED_SCORE = 0.98
CACHED_LABELS, CACHED_SHOTS = 256, 512


class BackdropCheck:
    """Compares a frame with the stored crop of its label's nearest shot. Callable from any thread."""

    def __init__(self, gallery: Gallery, input_size: tuple[int, int]) -> None:
        self._database, self._input_size = gallery.database, input_size
        self._shots = functools.lru_cache(CACHED_LABELS)(self._read_shots)
        self._scene = functools.lru_cache(CACHED_SHOTS)(self._read_scene)
        self._revision = 0

    def checked(self, match: Match, pixels: np.ndarray, vector: np.ndarray, revision: int) -> Match:
        """`pixels` are the network's input, `vector` its output, and `revision` the gallery's."""
        if match.label is None or match.score > UNCHANGED_SCORE:
            return match
        if revision != self._revision:  # frees what no later key can ask for
            self._revision = revision
            self._shots.cache_clear()
        try:
            ids, vectors = self._shots(match.label, revision)
            scene = ids and self._scene(ids[dots(vector[None], vectors).argmax() if len(ids) > 1 else 0])
        except BusyError:  # a frame does not wait for someone's long write
            return match
        strictness = min((1 - match.score) / (1 - LOW_SCORE), 1)
        if scene and scene.colour_loss(pixels) > LOSS_AT_ONE + strictness * (LOSS_AT_LOW_SCORE - LOSS_AT_ONE):
            return replace(match, label=None, ambiguous=False)
        return match

    def _read_shots(self, label: str, _revision: int) -> tuple[list[str], np.ndarray]:
        query = "SELECT shots.id, width, vectors FROM shots JOIN labels ON label = labels.id WHERE key = ?"
        with self._database.transaction(wait=False) as sql:
            rows = sql.execute(f"{query} ORDER BY number", [label_key(label)]).fetchall()
            return [row[0] for row in rows], np.array([unpack_vectors(*row[1:])[0] for row in rows])

    def _read_scene(self, shot_id: str) -> Scene | None:
        with self._database.transaction(wait=False) as sql:
            row = sql.execute("SELECT crop FROM shots WHERE id = ? AND typeof(crop) = 'blob'", [shot_id]).fetchone()
        return row and Scene(resize(load_image(row[0], f"the crop of shot {shot_id}").pixels, self._input_size))
