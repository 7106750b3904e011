"""Makes face models from a detector and an embedder."""

import tempfile
from pathlib import Path

import msgspec

from fsl_edge.backends import open_backend
from fsl_export.hub import HubFile
from fsl_export.model_folder import new_model_folder, write_card, write_graph
from fsl_runtime.backends.onnx_runtime import OnnxRuntimeBackend
from fsl_runtime.card import Card, Network, Statistics, View
from fsl_runtime.embedder import Embedder
from fsl_runtime.errors import ModelError
from fsl_runtime.finders.alignment import TEMPLATE_SIDE
from fsl_runtime.finders.face import MIN_SCORE, FaceFinder
from fsl_runtime.finders.face_search import SIDES
from fsl_runtime.model import Model, sha256_of

# These follow their repositories' main branch; the checksum pins each file.
YUNET = HubFile(
    "opencv/face_detection_yunet",
    "main",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    "face_detection_yunet_2023mar.onnx",
)
SFACE = HubFile(
    "opencv/face_recognition_sface",
    "main",
    "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
    "face_recognition_sface_2021dec.onnx",
)
# Raise the number whenever `assemble_faces` would write another folder.
FACES_IDENTITY = repr((1, YUNET, SFACE)).encode()
FALSE_ACCEPT_RATE = 0.01


def open_face_finder(detector: Path | None = None, backend: str = "auto") -> FaceFinder:
    """A finder with no embedder, to align photos for training. `detector` is a YuNet file; by default the hub's."""
    with tempfile.TemporaryDirectory() as scratch:
        network = _write_detector(Path(scratch), detector)
        networks = {"embedder": network, "detector": network}  # a card needs an embedder, which is never opened
        card = Card(name="yunet", licence="MIT", weights="", finder="face", networks=networks)
        return FaceFinder(open_backend(Model(Path(scratch), card), "detector", backend, "fp32"))


def _write_detector(folder: Path, detector: Path | None) -> Network:
    from fsl_export.yunet_import import import_detector

    graph = import_detector(detector or YUNET.fetch())
    return Network((SIDES[-1], SIDES[-1]), {"fp32": write_graph(folder, graph, "detector")})


def write_face_model(
    target: Path,
    embedder: bytes,
    detector: Path | None = None,
    statistics: Statistics | None = None,
    *,
    name: str,
    licence: str = "not stated",
    input_size: tuple[int, int] = (TEMPLATE_SIDE, TEMPLATE_SIDE),
    weights: str | None = None,
) -> None:
    """Make a face model's folder from a serialised graph that maps aligned uint8 BGR crops to unit vectors.

    `detector` is a YuNet file; by default the hub's. Without `statistics`, they are estimated from no photos.
    """
    from fsl_calibration.face_statistics import drawn_face_statistics, face_join_level, for_faces

    if input_size[0] != input_size[1]:
        raise ModelError(f"{name} takes {input_size[0]}x{input_size[1]} images. Give an embedder of square face crops.")
    with new_model_folder(target) as folder:
        file = write_graph(folder, embedder)
        networks = {"embedder": Network(input_size, {"fp32": file}), "detector": _write_detector(folder, detector)}
        card = Card(
            name=name,
            licence=f"{licence}; the detector, YuNet: MIT",
            weights=weights or file.sha256,
            finder="face",
            finder_settings={"min_score": MIN_SCORE},
            networks=networks,
            views=(View(), View(mirror=True)),
            false_accept_rate=FALSE_ACCEPT_RATE,
        )
        statistics = for_faces(statistics or drawn_face_statistics(Embedder(card, OnnxRuntimeBackend(embedder))))
        write_card(folder, msgspec.structs.replace(card, statistics=statistics, join_above=face_join_level(statistics)))


def published_statistics(file: Path) -> Statistics | None:
    """For an ONNX file whose makers state a threshold."""
    from fsl_calibration.face_statistics import face_statistics

    if sha256_of(file) != SFACE.sha256:
        return None
    # With one person enrolled, these give OpenCV's own one-to-one threshold, 0.363.
    return face_statistics(1.4734, 0.1, 0.05, "OpenCV's threshold for SFace, not measured")


def assemble_faces(target: Path) -> None:
    """The built-in `faces`, made as any other face embedder is brought in."""
    from fsl_edge.exporting import export_onnx

    licence = "Apache-2.0 (OpenCV's SFace)"
    export_onnx(SFACE.fetch(), target, like="faces", mean=(0,), std=(1,), name="faces", licence=licence)
