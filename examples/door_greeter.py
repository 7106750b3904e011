"""Greets people by name as they come to the door.

fsl-edge enroll NAME photo.jpg -g door.db --model faces
python examples/door_greeter.py door.db csi://0
"""

import sys

from fsl_edge import Recognizer

# Someone who steps out of view and back is not greeted twice.
QUIET_SECONDS = 60

if len(sys.argv) != 3:
    sys.exit(__doc__)
gallery, source = sys.argv[1:]
greeted_at: dict[str, float] = {}

with Recognizer(gallery) as recognizer:
    for result in recognizer.watch(source):
        for event in result.events:
            if event.kind == "identified" and event.label:
                if result.timestamp - greeted_at.get(event.label, -QUIET_SECONDS) >= QUIET_SECONDS:
                    print(f"Welcome, {event.label}!", flush=True)
                    greeted_at[event.label] = result.timestamp
            elif event.kind == "left" and event.label is None:
                print("Someone unknown came by.", flush=True)
