from pathlib import Path
from typing import Annotated

import typer

from fsl_edge.cli.options import BackendOption, FalseAcceptOption, PrecisionOption


def command(
    output: Annotated[Path, typer.Option("--output", "-o", help="Where the picture and video go.")] = Path(
        "fsl-edge-demo"
    ),
    backend: BackendOption = "auto",
    precision: PrecisionOption = "auto",
    false_accept_rate: FalseAcceptOption = None,
) -> None:
    """See it work, with no camera and no files."""
    from fsl_edge.demo import run_demo
    from fsl_edge.recognizer import Recognizer

    with Recognizer(backend=backend, precision=precision, false_accept_rate=false_accept_rate) as recognizer:
        report = run_demo(recognizer, output)
        print(f"Enrolled from one box each: {', '.join(recognizer.labels)}")
        for shows, answers in report.answers.items():
            said = ", ".join(f"{label or 'unknown'} in {count}" for label, count in answers.most_common())
            print(f"  the clip shows {shows + ':':12} {said} of {answers.total()} frames")
        engine = f"{recognizer.backend}, {recognizer.precision}"
        print(f"Median latency: {report.median_milliseconds:.1f} ms a 720p frame ({engine})")
        print(f"Wrote {report.picture} and {report.video}")
