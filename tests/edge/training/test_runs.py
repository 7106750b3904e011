import json
import os
import pickle
import shutil
import subprocess
import sys
import time

import filelock
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.numpy import load_file

from fsl_edge import FslEdgeError
from fsl_edge.training import loop, photo_sets, train
from fsl_edge.training.exporting import export_run
from fsl_edge.training.methods.protonet import ProtoNet
from fsl_edge.training.run_folder import Check, Run, read_run


def weights(run):
    return np.concatenate([tensor.ravel() for _, tensor in sorted(load_file(run / "best.safetensors").items())])


def flags(options):
    return [part for name, value in options.items() for part in (f"--{name.replace('_', '-')}", str(value))]


def stop_at(step):
    def progress(done, total):
        if (done, total) == (step, 20):
            raise KeyboardInterrupt

    return progress


def test_a_run_leaves_its_record_best_weights_and_curves(trained):
    assert {path.name for path in trained[0].glob("[!.]*")} == {"run.json", "best.safetensors", "curves.png"}
    assert Image.open(trained[0] / "curves.png").size == (1000, 400)
    run = read_run(trained[0])
    assert (run.finished, run.step, run.checks[-1].step) == (True, 50, 50)
    assert run.test_accuracy > 0.6


def test_a_resumed_run_ends_as_an_unbroken_one_does(glyphs, quick, tmp_path, monkeypatch):
    options = quick | {"steps": 20, "method": "dtn", "augment": "photos"}  # DTN draws random numbers of its own
    monkeypatch.setattr(Run, "best", property(lambda run: run.checks[-1]))
    train(glyphs, tmp_path / "whole", **options)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train(glyphs, tmp_path / "broken", **options, progress=stop_at(13))
    export_run(tmp_path / "broken", tmp_path / "so far")
    steps = []
    train(glyphs, tmp_path / "broken", **options, progress=lambda done, total: total == 20 and steps.append(done))
    assert steps == list(range(14, 21))
    assert read_run(tmp_path / "broken").best.step == 20
    assert np.array_equal(weights(tmp_path / "whole"), weights(tmp_path / "broken"))


def test_the_seed_alone_decides_the_result_whether_photos_stream_or_not(glyphs, quick, tmp_path, monkeypatch):
    options, state = quick | {"steps": 10, "augment": "photos"}, torch.get_rng_state()
    train(glyphs, tmp_path / "kept", **options)
    train(glyphs, tmp_path / "other", **options, seed=1)
    monkeypatch.setattr(photo_sets, "MEMORY_BYTES", 10_000)
    train(glyphs, tmp_path / "streamed", **options)
    assert np.array_equal(weights(tmp_path / "kept"), weights(tmp_path / "streamed"))
    assert not np.array_equal(weights(tmp_path / "kept"), weights(tmp_path / "other"))
    assert torch.equal(state, torch.get_rng_state())


def test_the_command_resumes_after_a_kill_and_its_run_exports(glyphs, quick, tmp_path, cli):
    arguments = [glyphs, *flags(quick | {"steps": 100}), "-o", tmp_path / "run"]
    with subprocess.Popen([sys.executable, "-m", "fsl_edge.training", *arguments]) as process:
        while process.poll() is None and not ((tmp_path / "run/run.json").exists() and read_run(tmp_path / "run").step):
            time.sleep(0.01)
        process.kill()
    done = cli("train", *arguments)
    assert "Resuming at step" in done.stderr and "of 100)" in done.stdout
    assert {path.name for path in (tmp_path / "run").iterdir()} - {".lock"} == {
        "run.json",
        "best.safetensors",
        "curves.png",
    }
    cli("export", "run", "-o", "model")
    assert json.loads((tmp_path / "model/model.json").read_text())["statistics"]["source"] == "12 validation classes"


def test_two_processes_train_one_network_under_torchrun(glyphs, quick, trained, tmp_path):
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    arguments = ["-m", "fsl_edge.training", glyphs, *flags(quick), "-o", tmp_path / "run"]
    on_cpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([*launch, *arguments], capture_output=True, text=True, env=on_cpu)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Validation") == done.stderr.count("Step 50,") == 1
    run = read_run(tmp_path / "run")
    assert run.finished and run.best.accuracy > run.checks[0].accuracy + 0.3
    # The first process draws the episodes of a lone run, so any difference is the second's gradients.
    assert np.abs(weights(tmp_path / "run") - weights(trained[0])).mean() > 1e-3


@pytest.mark.gpu
def test_more_processes_than_gpus_are_refused(glyphs, quick, tmp_path, monkeypatch):
    if not torch.cuda.is_available():
        pytest.skip("PyTorch finds no GPU")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(torch.cuda.device_count() + 1))
    with pytest.raises(FslEdgeError, match=f"--nproc-per-node {torch.cuda.device_count()}"):
        train(glyphs, tmp_path, **quick)


def test_minutes_end_a_run(glyphs, quick, tmp_path):
    run = train(glyphs, tmp_path, **quick | {"steps": None}, minutes=0.01)
    assert run.finished and run.plan.steps is None
    assert run.seconds >= 0.6 and run.checks[-1].step == run.step


def test_a_run_that_ends_worse_says_so_and_keeps_its_start(glyphs, tmp_path, monkeypatch):
    forward = ProtoNet.forward
    monkeypatch.setattr(ProtoNet, "forward", lambda *arguments: -forward(*arguments))
    run = train(glyphs, tmp_path, backbone="timm:resnet18.a1_in1k", image_size=32, steps=8, way=8, learning_rate=0.01)
    assert "ended worse than it began" in run.summary() and "as it began" in run.summary()
    assert run.best.step == 0


@pytest.mark.parametrize(("accuracies", "kept"), [((0.3, 0.9, 0.7), 1), ((0.3, 0.9, 0.89), 2), ((0.9, 0.5, 0.6), 0)])
def test_the_latest_check_within_noise_of_the_highest_is_kept(accuracies, kept, trained):
    run = read_run(trained[0])
    run.checks = [Check(step, 0, None, accuracy) for step, accuracy in enumerate(accuracies)]
    assert run.best.step == kept


def test_a_loss_that_is_not_a_number_stops_the_run(glyphs, quick, tmp_path, monkeypatch):
    monkeypatch.setattr(ProtoNet, "forward", lambda *_: torch.tensor(torch.nan))
    with pytest.raises(FslEdgeError, match="not a number at step 1"):
        train(glyphs, tmp_path, **quick)


def test_a_folder_in_use_is_never_overwritten(glyphs, quick, trained, tmp_path, make_glyphs):
    run = shutil.copytree(trained[0], tmp_path / "run")
    assert train(glyphs, run, **quick).checks == read_run(trained[0]).checks
    with pytest.raises(FslEdgeError, match="seed was 0, not 5"):
        train(glyphs, run, **quick, seed=5)
    with pytest.raises(FslEdgeError, match="other photos"):
        train(make_glyphs(tmp_path / "other", 5, 3), run, **quick)
    with filelock.FileLock(run / ".lock"), pytest.raises(FslEdgeError, match="Another process"):
        train(glyphs, run, **quick)
    with pytest.raises(FslEdgeError, match="something other than a run"):
        train(glyphs, glyphs, **quick)
    with pytest.raises(FslEdgeError, match="something other than a model"):
        export_run(run, run)
    assert np.array_equal(weights(run), weights(trained[0]))


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_checkpoint_is_never_unpickled(trained, tmp_path):
    run = shutil.copytree(trained[0], tmp_path / "run")
    (run / "best.safetensors").write_bytes(pickle.dumps(Touch(tmp_path / "ran")))
    with pytest.raises(FslEdgeError, match="damaged"):
        export_run(run, tmp_path / "model")
    assert not (tmp_path / "ran").exists() and not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "proto"}, "no method 'proto'"),
        ({"backbone": "conv5"}, "no backbone 'conv5'"),
        ({"backbone": "faces"}, "faces cannot be trained"),
        ({"backbone": "locate"}, "locate cannot be trained"),
        ({"image_size": 64}, "Leave out --image-size"),
        ({"minutes": float("nan")}, "minutes"),
        ({"steps": 0}, "steps"),
        ({"epochs": 3}, "epochs"),
        ({"way": 3000, "queries": 5}, "limited to 4096"),
        ({"teacher": "objects"}, "no teacher"),
        ({"detector": "yunet.onnx"}, "--like faces"),
    ],
)
def test_bad_options_are_named_and_leave_nothing(options, message, glyphs, tmp_path):
    with pytest.raises(FslEdgeError, match=message):
        train(glyphs, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
