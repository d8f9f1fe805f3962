"""Takes from one fixed camera."""

import cv2
import numpy as np

from tests.helpers import shifting

WIDTH, HEIGHT = 128, 96


def take(person, count=24, size=1.0):
    """RGB frames of a person who walks through the room in their own way, with a camera's noise.

    At a `size` of 0 the room is empty.
    """
    random = np.random.default_rng(person)
    walls = [cv2.resize(shifting(1, shape=(32, 43), seed=s)[0], (WIDTH, HEIGHT)) for s in range(3)]
    frames = np.stack([np.dstack(walls)] * count)
    clothes = random.integers(0, 256, 3).tolist()
    ends = random.uniform((5, 30), (45, 70)), random.uniform((80, 30), (123, 70))
    pace = random.uniform(0.5, 1.2)
    for number, (x, y) in enumerate(np.linspace(*random.permutation(ends), count) if size else ()):
        frame = frames[number]
        hip = np.array([x, y])
        cv2.ellipse(frame, ((x, y - 10 * size), (10 * size, 26 * size), 0), clothes, -1)
        for swing in np.sin(pace * number) * np.array([-8, 8]):
            foot = hip + size * np.array([swing, 20])
            cv2.line(frame, hip.astype(int), foot.astype(int), (20, 20, 40), round(1 + 2 * size))
    return (frames + random.normal(0, 2, frames.shape)).clip(0, 255).astype(np.uint8)
