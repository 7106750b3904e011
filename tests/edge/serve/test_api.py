import io
import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from fsl_edge import Box, Match
from fsl_edge.serve import schemas
from fsl_edge.serve.pictures import match_json


def enroll(client, label, image, **query):
    response = client.post("/api/enroll", params={"label": label, **query}, content=image)
    assert response.status_code == 201, response.text
    return response.json()


def labels_in(client, image, **query):
    return [match["label"] for match in client.post("/api/recognize", params=query, content=image).json()["matches"]]


def test_answers_are_the_librarys(client, recognizer, jpegs):
    enroll(client, "bike", jpegs["motorcycle"])
    expected = [match.to_dict() | {"outline": None} for match in recognizer.recognize(jpegs["motorcycle-again"])]
    assert expected[0]["label"] == "bike"
    assert expected[0].keys() == schemas.Match.model_fields.keys()
    as_curl_sends_it = {"content-type": "application/x-www-form-urlencoded"}
    for upload in (
        {"content": jpegs["motorcycle-again"]},
        {"content": jpegs["motorcycle-again"], "headers": as_curl_sends_it},
        {"files": {"image": jpegs["motorcycle-again"]}},
    ):
        assert client.post("/api/recognize", **upload).json() == {"matches": expected}
    assert labels_in(client, jpegs["cat"]) == [None]


def test_boxes(client, photos):
    both = cv2.imencode(".png", np.hstack([photos["cat"][:300, :400], photos["coffee"][:300, :400]]))[1].tobytes()
    enroll(client, "cat", both, box="0,0,400,300")
    enroll(client, "coffee", both, box="400,0,400,300")
    assert labels_in(client, both, box=["400,0,400,300", "0,0,400,300"]) == ["coffee", "cat"]
    for box in ("1,2,3", "nan,0,5,5", "900,0,5,5"):
        response = client.post("/api/recognize", params={"box": box}, content=both)
        assert response.status_code == 422
        assert "The box" in response.json()["detail"]


def test_a_stream_takes_boxes_and_enrolling_says_what_it_took(client, photos):
    both = cv2.imencode(".png", np.hstack([photos["cat"][:300, :400], photos["coffee"][:300, :400]]))[1].tobytes()
    assert client.post("/api/enroll?label=cat&box=0,0,400,300", content=both).json()["boxes"] == [[0, 0, 400, 300]]
    for boxes, expected in ((["400,0,400,300", "0,0,400,300"], [None, "cat"]), (["0,0,400,300"], ["cat"])):
        answer = client.post("/api/frames", params={"stream": "a", "box": boxes}, content=both).json()
        assert [match["label"] for match in answer["matches"]] == expected


def test_several_photos_are_enrolled_together_or_not_at_all(client, jpegs):
    files = [("image", jpegs["motorcycle"]), ("image", jpegs["motorcycle-again"])]
    refused = client.post("/api/enroll?label=bike", files=[*files, ("image", b"not a picture")])
    assert (refused.status_code, refused.json()["detail"][:7]) == (422, "image 3")
    assert client.get("/api/gallery").json()["labels"] == []
    shot_ids = client.post("/api/enroll?label=bike", files=files).json()["shot_ids"]
    assert len(shot_ids) == 2
    assert client.get("/api/gallery").json()["labels"] == [{"label": "bike", "shot_ids": shot_ids, "metadata": {}}]


@pytest.mark.parametrize("label", ["a/b", "..", "<img src=x onerror=alert(1)>", "猫 & 'é'?#%2F+"])
def test_any_label_is_renamed_and_removed(client, jpegs, label):
    enroll(client, "cat", jpegs["cat"])
    change = json.dumps({"label": label, "metadata": {"note": "\ud800"}})
    headers = {"content-type": "application/json"}
    assert client.patch("/api/label?label=cat", content=change, headers=headers).status_code == 204
    assert labels_in(client, jpegs["cat"]) == [label]
    assert client.get("/api/gallery", params={"search": label}).json()["labels"][0]["metadata"] == {"note": "\ud800"}
    assert client.delete("/api/label", params={"label": label}).status_code == 204
    assert client.delete("/api/label", params={"label": label}).status_code == 404


def test_a_refused_change_changes_nothing(client, jpegs):
    for name in ("cat", "coffee"):
        enroll(client, name, jpegs[name])
    before = client.get("/api/gallery").json()
    for change in ({"label": "coffee", "metadata": {"a": 1}}, {"label": "x", "metadata": {"a": "a" * (1 << 20)}}):
        assert client.patch("/api/label?label=cat", json=change).status_code == 422
    assert client.get("/api/gallery").json() == before


def test_search_and_pages(client, jpegs):
    for label in ("Mug 1", "mug 2", "mug 3", "plate"):
        enroll(client, label, jpegs["coffee"])
    page = client.get("/api/gallery?search=MUG&offset=1&limit=1").json()
    assert (page["total"], [entry["label"] for entry in page["labels"]]) == (3, ["mug 2"])


def test_shots_and_negatives(client, jpegs):
    enroll(client, "bike", jpegs["motorcycle"])
    (shot_id,) = client.post("/api/negatives", content=jpegs["motorcycle-again"]).json()["shot_ids"]
    assert client.get("/api/gallery").json()["negative_ids"] == [shot_id]
    assert labels_in(client, jpegs["motorcycle-again"]) == [None]
    assert max(Image.open(io.BytesIO(client.get(f"/api/shots/{shot_id}").content)).size) == 192
    assert client.delete(f"/api/shots/{shot_id}").status_code == 204
    assert client.get(f"/api/shots/{shot_id}").status_code == 404
    assert labels_in(client, jpegs["motorcycle-again"]) == ["bike"]


def test_a_path_is_never_opened(client, photo_files):
    path = str(photo_files["cat"])
    for upload in ({"content": path}, {"json": {"image": path}}, {"files": {"image": (None, path)}}):
        assert client.post("/api/recognize", **upload).status_code == 422
    assert client.get("/static/%2e%2e/app.py").status_code == 404


def test_streams_have_tracks_of_their_own(client, jpegs):
    enroll(client, "cat", jpegs["cat"])
    first, other, second = (client.post(f"/api/frames?stream={name}", content=jpegs["cat"]).json() for name in "aba")
    schemas.Frame.model_validate(first)
    assert [event["kind"] for event in first["events"]] == ["appeared", "identified"]
    assert (other["index"], other["events"]) == (0, first["events"])
    assert (second["index"], second["events"], second["matches"]) == (1, [], first["matches"])


def test_a_mask_becomes_an_outline():
    mask = np.zeros((50, 50), bool)
    mask[10:30, 5:40] = True
    (polygon,) = match_json(Match("a", "a", 1, Box(5, 10, 35, 20), mask=mask))["outline"]
    assert sorted(polygon) == [[5, 10], [5, 29], [39, 10], [39, 29]]


def test_status_and_metrics(client, jpegs):
    before = client.get("/api/status").json()
    enroll(client, "secret name", jpegs["cat"])
    for name in ("cat", "cat", "rocket"):
        labels_in(client, jpegs[name])
    status = client.get("/api/status").json()
    assert before["latency_ms"] is None
    assert status["latency_ms"] > 0
    assert status["revision"] != before["revision"]
    text = client.get("/metrics").text
    families = text_string_to_metric_families(text)
    values = {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
    assert values["fsl_edge_matches_total", "known"] == 2
    assert values["fsl_edge_frame_seconds_count", "recognize"] == 3
    assert values["fsl_edge_responses_total", "201"] == values["fsl_edge_labels",] == values["fsl_edge_healthy",] == 1
    assert "secret" not in text


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=120)
@given(form=st.sampled_from(["JPEG", "PNG", "GIF", "WEBP", "TIFF", "BMP"]), place=st.integers(0, 200), junk=st.binary())
def test_a_damaged_picture_is_no_server_error(client, photos, form, place, junk):
    stream = io.BytesIO()
    Image.fromarray(photos["cat"][:24, :24]).save(stream, form)
    damaged = stream.getvalue()[:place] + junk + stream.getvalue()[place + len(junk) :]
    assert client.post("/api/recognize", content=damaged).status_code in (200, 413, 422)


def test_schemathesis_finds_no_server_error(serve, film, jpegs, tmp_path):
    client = serve("--source", film("cat"))
    enroll(client, "0", jpegs["cat"])  # the simplest label that is generated
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = f"--seed 1 --max-examples 15 --checks {checks} --request-timeout 60 --suppress-health-check all"
    endless = "--exclude-path /api/events"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{client.base_url}openapi.json"]
    done = subprocess.run([*command, *options.split(), *endless.split()], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
