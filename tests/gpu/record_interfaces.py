"""Writes interfaces.json: the names that NVIDIA's published TensorRT bindings have, for the double to be held to.

Needs Linux, gcc, binutils and tensorrt-rtx. The bindings import once empty libraries stand in for TensorRT's own.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

RELEASES = (
    "tensorrt-bindings==8.6.1",
    "tensorrt-cu12-bindings==10.3.0",
    "tensorrt-cu13-bindings==10.16.*",
    "tensorrt-cu13-bindings==11.4.*",
)
CLASSES = (
    *("Builder", "IBuilderConfig", "INetworkDefinition", "ILayer", "IOptimizationProfile", "ITimingCache"),
    *("OnnxParser", "IProgressMonitor", "Runtime", "ICudaEngine", "IExecutionContext", "IRuntimeConfig"),
    "IRuntimeCache",
)
ENUMS = (
    *("BuilderFlag", "NetworkDefinitionCreationFlag", "PreviewFeature", "LayerType", "DataType", "TensorIOMode"),
    *("ExecutionContextAllocationStrategy", "CudaGraphStrategy", "ComputeCapability"),
    "DynamicShapesKernelSpecializationStrategy",
)


def interface_of(trt):
    classes = {name: dir(getattr(trt, name)) for name in CLASSES if hasattr(trt, name)}
    enums = {name: getattr(trt, name).__members__ for name in ENUMS if hasattr(trt, name)}
    return {name: " ".join(n for n in names if not n.startswith("_")) for name, names in (classes | enums).items()}


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def record(release, folder):
    output_of(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, release)
    (binary,) = folder.glob("tensorrt_bindings/*.so")
    symbols = re.findall(r" U (?!_?Py)(\w+)$", output_of("nm", "-D", binary), re.MULTILINE)
    source = "".join(f"int {symbol}() {{ return 0; }}\n" for symbol in symbols)
    for library in re.findall(r"NEEDED.*\[(libnv.*)\]", output_of("readelf", "-d", binary)):
        output_of("gcc", "-shared", "-fPIC", "-xc", "-", "-o", folder / library, input=source)
    environment = os.environ | {"LD_LIBRARY_PATH": str(folder), "PYTHONPATH": str(folder)}
    return json.loads(output_of(sys.executable, __file__, "describe", env=environment))


if __name__ == "__main__" and sys.argv[1:] == ["describe"]:
    import tensorrt_bindings

    print(json.dumps({tensorrt_bindings.__version__: interface_of(tensorrt_bindings)}))
elif __name__ == "__main__":
    import tensorrt_rtx

    interfaces = {"rtx": interface_of(tensorrt_rtx)}
    for release in RELEASES:
        with tempfile.TemporaryDirectory() as scratch:
            interfaces |= record(release, Path(scratch))
    Path(__file__).with_name("interfaces.json").write_text(json.dumps(interfaces, indent=1) + "\n")
