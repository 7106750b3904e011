from concurrent.futures import ThreadPoolExecutor


def test_frames_do_not_wait_while_a_removal_rewrites_the_file(recognizer, photos, monkeypatch):
    for name in ("cat", "coffee"):
        recognizer.enroll(name, photos[name])
    database, answers = recognizer.gallery.database, []
    with ThreadPoolExecutor(1) as camera:

        def slow_scrub():
            with database.connection():
                answers.extend(camera.submit(recognizer.recognize, photos["cat"]).result(timeout=10))

        monkeypatch.setattr(database, "scrub", slow_scrub)
        recognizer.remove("cat")
    assert [match.nearest for match in answers] == ["coffee"]
