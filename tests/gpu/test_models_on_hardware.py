"""Every kind of model, on a real GPU, beside the CPU."""

import numpy as np
import pytest

from fsl_edge import Recognizer
from fsl_edge.exporting import export_onnx

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("real_tensorrt")]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("model", ["objects", "objects-accurate", "locate", "faces"])
def test_a_gallery_from_the_cpu_gives_the_same_answers(model, precision, photos, request, tmp_path):
    shots = {name: photos[name] for name in (["astronaut"] if model == "faces" else ["cat", "coffee", "astronaut"])}
    frames = [photo[8:, 8:] for photo in shots.values()]
    if model == "faces":
        weights, model = request.getfixturevalue("test_models"), tmp_path / "faces"
        detector = weights / "face_detection_yunet_2023mar.onnx"
        export_onnx(weights / "mobilefacenet_test.onnx", model, like="faces", detector=detector)
    with Recognizer(tmp_path / "gallery.db", model=model, backend="cpu") as on_cpu:
        for name, photo in shots.items():
            on_cpu.enroll(name, photo)
        expected = [on_cpu.recognize(frame)[0] for frame in frames]
    with Recognizer(tmp_path / "gallery.db", backend="tensorrt", precision=precision) as on_gpu:
        actual = [on_gpu.recognize(frame)[0] for frame in frames]
        assert (on_gpu.backend, on_gpu.precision) == ("tensorrt", precision)
    assert [match.label for match in actual] == list(shots)
    np.testing.assert_allclose([match.score for match in actual], [match.score for match in expected], atol=0.02)
    np.testing.assert_allclose([match.box for match in actual], [match.box for match in expected], atol=8)
