"""Joins a model's finder and backends with a gallery's matcher."""

from contextlib import ExitStack

from fsl_edge.backends import open_backend
from fsl_runtime.embedder import Embedder
from fsl_runtime.errors import InputError
from fsl_runtime.finders.base import Finder
from fsl_runtime.finders.crop import CropFinder
from fsl_runtime.gallery.store import Gallery
from fsl_runtime.matching.backdrop import BackdropCheck
from fsl_runtime.matching.heads import check_finder
from fsl_runtime.matching.matcher import Matcher
from fsl_runtime.model import Model
from fsl_runtime.pipeline import Pipeline

# These tell things apart by colour themselves. A model that was trained to overlook it must not be overruled by it.
BACKDROP_CHECKED_WEIGHTS = ("objects-1", "objects-accurate-1")


def open_pipeline(
    model: Model,
    gallery: Gallery,
    backend: str = "auto",
    precision: str = "auto",
    false_accept_rate: float | None = None,
    head: str | None = None,
) -> Pipeline:
    card = model.card
    if false_accept_rate is None:
        false_accept_rate = card.false_accept_rate
    if not 1e-12 <= false_accept_rate < 1:
        raise InputError(f"The false-accept rate {false_accept_rate} is not between 0 and 1. For 1%, give 0.01.")
    if card.finder == "dense":
        return _open_dense(model, gallery, backend, precision, false_accept_rate, head)
    matcher = Matcher(gallery, card.statistics, false_accept_rate, head)
    embedder = Embedder(card, open_backend(model, "embedder", backend, precision))
    with ExitStack() as on_error:
        on_error.callback(embedder.backend.close)
        pipeline = Pipeline(_open_finder(model, backend, precision), embedder, matcher)
        on_error.callback(pipeline.finder.close)
        if card.weights in BACKDROP_CHECKED_WEIGHTS:
            pipeline.backdrop = BackdropCheck(gallery, card.input_size)
        if head == "deepemd":
            from fsl_runtime.matching.deep_emd import Reranker

            pipeline.reranker = Reranker(embedder, gallery)
        on_error.pop_all()
    return pipeline


def _open_dense(
    model: Model, gallery: Gallery, backend: str, precision: str, false_accept_rate: float, head: str | None
) -> Pipeline:
    from fsl_runtime.dense.matcher import CodeMatcher
    from fsl_runtime.dense.patches import PatchEncoder
    from fsl_runtime.dense.pipeline import DensePipeline

    if head not in (None, "prototype"):
        check_finder(model.card, f"The head {head!r}")
    matcher = CodeMatcher(gallery, model.card.statistics, false_accept_rate)
    return DensePipeline(PatchEncoder(model.card, open_backend(model, "embedder", backend, precision)), matcher)


def _open_finder(model: Model, backend: str, precision: str) -> Finder:
    if model.card.finder == "face":
        from fsl_runtime.finders.face import MIN_SCORE, FaceFinder

        min_score = model.card.finder_settings.get("min_score", MIN_SCORE)
        return FaceFinder(open_backend(model, "detector", backend, precision), model.card.input_size[0], min_score)
    return CropFinder()
