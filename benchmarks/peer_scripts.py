"""What a competent user would write without fsl-edge. Each takes a BGR frame."""

import io
import warnings
from collections.abc import Callable

import cv2
import numpy as np

MOBILENET = "mobilenetv3_large_100.ra_in1k"
SIZE = 224
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def _mobilenet() -> object:
    import timm

    return timm.create_model(MOBILENET, pretrained=True, num_classes=0).eval()


def mobilenet_graph() -> bytes:
    """With a fixed batch, uint8 input and the normalisation inside, which is the quickest for either runtime."""
    import torch

    from fsl_export.torch_export import Deployed

    buffer, example = io.BytesIO(), torch.zeros(1, SIZE, SIZE, 3, dtype=torch.uint8)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(Deployed(_mobilenet()).eval(), (example,), buffer, input_names=["bgr"], dynamo=False)
    return buffer.getvalue()


class OnnxRuntimeScript:
    def __init__(self, graph: bytes) -> None:
        import onnxruntime

        self._session = onnxruntime.InferenceSession(graph)

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"bgr": cv2.resize(frame, (SIZE, SIZE))[None]})[0][0]


class OpenVinoScript:
    """In latency mode, at the precision that OpenVINO chooses: bfloat16 where the processor has it."""

    def __init__(self, graph: bytes) -> None:
        import openvino

        core = openvino.Core()
        compiled = core.compile_model(core.read_model(graph), "CPU", {"PERFORMANCE_HINT": "LATENCY"})
        self._request = compiled.create_infer_request()

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        return self._request.infer([cv2.resize(frame, (SIZE, SIZE))[None]], share_inputs=True)[0][0]


class EasyFslScript:
    def __init__(self) -> None:
        from easyfsl.methods import PrototypicalNetworks
        from torchvision import transforms

        self._classifier = PrototypicalNetworks(_mobilenet(), feature_normalization=2).eval()
        self._to_tensor = transforms.Compose(
            [
                transforms.ToPILImage(),
                transforms.Resize((SIZE, SIZE)),
                transforms.ToTensor(),
                transforms.Normalize(MEAN, STD),
            ]
        )

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        import torch

        with torch.inference_mode():
            return self._classifier.compute_features(self._to_tensor(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))[None])[
                0
            ].numpy()


def plain_dino(size: tuple[int, int]) -> Callable[[np.ndarray], object]:
    """timm's FP32 DINOv2-S under ONNX Runtime, after a resize."""
    import onnxruntime
    import timm

    from fsl_export.torch_export import Deployed, to_onnx

    network = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=size[::-1])
    session = onnxruntime.InferenceSession(to_onnx(Deployed(network), size).SerializeToString())
    return lambda frame: session.run(None, {"images": cv2.resize(frame, size)[None]})


class OpenCvFaces:
    """OpenCV's detector and recogniser classes."""

    def __init__(self, detector: str, embedder: str) -> None:
        self._detector = cv2.FaceDetectorYN.create(detector, "", (320, 320), 0.6)
        self._recognizer = cv2.FaceRecognizerSF.create(embedder, "")

    def detect(self, frame: np.ndarray) -> list[np.ndarray]:
        self._detector.setInputSize(frame.shape[1::-1])
        found = self._detector.detect(frame)[1]
        return [] if found is None else list(found)

    def __call__(self, frame: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each face's box and unit vector."""
        faces = self.detect(frame)
        vectors = [self._recognizer.feature(self._recognizer.alignCrop(frame, face))[0] for face in faces]
        return [(face[:4], vector / np.linalg.norm(vector)) for face, vector in zip(faces, vectors, strict=True)]


def dlib_faces(frame: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """`face_recognition`, without its default doubling of the frame, which is four times slower."""
    import face_recognition

    rgb = cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
    places = face_recognition.face_locations(rgb, number_of_times_to_upsample=0)
    boxes = [np.array([left, top, right - left, bottom - top]) for top, right, bottom, left in places]
    return list(zip(boxes, face_recognition.face_encodings(rgb, places), strict=True))
