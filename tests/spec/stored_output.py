"""Compare messages with a stored file. Set UPDATE_STORED=1 to rewrite the file, then read its diff."""

import os


def assert_stored(path, messages):
    text = "".join(f">>> {case}\n{message}\n\n" for case, message in messages)
    if os.environ.get("UPDATE_STORED"):
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8")
