"""The page in a real Chromium, with a clip as its camera."""

import base64
import re
import shutil

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

MARKUP = """<img src=x onerror="document.title='hit'"></bdi><b>&amp;/../猫"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(film):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on the PATH")
    camera = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={film('coffee')}"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[*camera, "--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Opens a server's page, and fails the test on any script error or any request to elsewhere."""
    faults, contexts = [], []

    def open_page(client, fragment="", **options):
        contexts.append(browser.new_context(permissions=["camera"], **options))
        page, home = contexts[-1].new_page(), str(client.base_url)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda request: home in request.url or faults.append(request.url))
        page.goto(home + fragment)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


def labels_of(client):
    return [entry["label"] for entry in client.get("/api/gallery").json()["labels"]]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_enroll_from_the_browsers_camera_then_rename_and_delete(serve, visit):
    client = serve()
    page = visit(client)
    seen, row = page.locator(".box .name"), page.locator(".label")
    button(page, "Start the camera").click()
    expect(seen).to_have_text("unknown")
    expect(page.locator("#facts")).to_contain_text(re.compile(r"cpu.*fp32.*\d ms", re.DOTALL))

    button(page, "Freeze and enroll").click()
    page.keyboard.type("cup\n")
    expect(seen).to_have_text("cup")
    expect(row.locator("img")).to_have_js_property("naturalWidth", 192)

    button(page, "Rename").click()
    page.get_by_label("New name").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(seen).to_have_text(MARKUP)
    expect(row.locator(".name")).to_have_text(MARKUP)

    button(page, "Delete").click()
    expect(row).to_have_count(0)
    expect(page.get_by_role("status")).to_contain_text(MARKUP)
    assert (page.locator("b, img[src=x]").count(), page.title()) == (0, "fsl-edge")
    button(page, "Undo").click()
    expect(row).to_have_count(1)
    assert labels_of(client) == [MARKUP]

    button(page, "Delete").click()
    expect(seen).to_have_text("unknown")
    assert labels_of(client) == []


@pytest.mark.parametrize("mode", ["--whole-frame", "--search"])
def test_drag_a_box_and_drop_photos_with_a_token(serve, visit, film, jpegs, mode):
    token = "to+ken/" * 3
    client = serve(
        mode, "--source", film("rocket"), env={"FSL_EDGE_TOKEN": token}, headers={"authorization": f"Bearer {token}"}
    )
    page = visit(client, f"#token={token}")
    expect(page.locator(".box")).to_be_visible()
    assert "token" not in page.url

    view, size = page.locator("#frame").bounding_box(), client.get("/api/live").json()
    page.mouse.move(view["x"] + 0.75 * view["width"], view["y"] + 0.75 * view["height"])
    page.mouse.down()
    page.mouse.move(view["x"] + 0.25 * view["width"], view["y"] + 0.5 * view["height"])
    page.mouse.up()
    with page.expect_request("**/api/enroll?*") as request:
        page.keyboard.type("pad\n")
    box = [int(number) for number in request.value.url.partition("box=")[2].split("%2C")]
    width, height = size["width"], size["height"]
    assert box == pytest.approx([width / 4, height / 2, width / 2, height / 4], abs=2)
    expect(page.locator(".label .name")).to_have_text("pad")
    if mode == "--whole-frame":
        expect(page.locator(".box .name")).to_have_text("pad")
        button(page, "Watch the whole frame").click()
        expect(page.locator(".box")).to_have_attribute("style", re.compile("width: 100%"))
    expect(button(page, "Watch the whole frame")).to_be_hidden()

    files = page.evaluate_handle(
        """(photo) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File(["text"], "notes.txt"));
            transfer.items.add(new File([Uint8Array.from(atob(photo), (c) => c.charCodeAt(0))], "cat.jpg"));
            return transfer;
        }""",
        base64.b64encode(jpegs["cat"]).decode(),
    )
    page.dispatch_event("body", "drop", {"dataTransfer": files})
    page.keyboard.type("cat\n")
    expect(page.locator(".toast.error")).to_contain_text("notes.txt")
    expect(page.locator(".label .name")).to_have_text(["cat", "pad"])

    client.delete("/api/label?label=pad")
    expect(page.locator(".label .name")).to_have_text(["cat"])

    stranger = visit(client)
    stranger.get_by_label("Token").fill(token)
    stranger.keyboard.press("Enter")
    expect(stranger.locator(".label .name")).to_have_text(["cat"])


def test_name_an_unknown_on_a_phone(serve, visit, film, eventually):
    client = serve("--source", film("cat"))
    page = visit(client, viewport={"width": 360, "height": 740}, is_mobile=True, has_touch=True)
    button(page, "Name this unknown").tap()
    page.keyboard.type("a very long name " * 10 + "\n")
    expect(page.locator(".box .name")).to_contain_text("a very long name")
    expect(page.locator("#unknown-list li")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.locator("#frame").tap()
    button(page, "Negative").tap()
    expect(page.locator("#negatives .tile")).to_have_count(1)

    button(page, "Delete").tap()
    page.goto(str(client.base_url) + "static/icon.svg")  # leaving does not undo it
    eventually(lambda: labels_of(client) == [])


def test_click_one_of_two_faces(serve, visit, cli, data, test_models, photos, tmp_path):
    detector = test_models / "face_detection_yunet_2023mar.onnx"
    cli("export", test_models / "mobilefacenet_test.onnx", "--like", "faces", "--detector", detector, "-o", "faces")
    other = cv2.VideoCapture(str(data / "videos/faces/book.mkv")).read()[1]
    cv2.imwrite(str(tmp_path / "two.jpg"), np.hstack([photos["astronaut"][:300, 100:400], other[:300, 150:450]]))
    page = visit(serve("--model", tmp_path / "faces", "--source", "two.jpg"))
    expect(page.locator("#unknown-list li")).to_have_count(2)
    view = page.locator("#frame").bounding_box()
    page.mouse.click(view["x"] + 0.21 * view["width"], view["y"] + 0.4 * view["height"])
    page.keyboard.type("astronaut\n")
    expect(page.locator(".box", has_text="astronaut")).to_have_attribute("style", re.compile(r"left: 1\d\D"))
    expect(page.locator(".box", has_text="unknown")).to_have_count(1)
    expect(page.locator("#unknown-list li")).to_have_count(1)
