import numpy as np

from actbench.methods.frozen import FrozenParameters
from actbench.representations.base import Job


def embed(frames, backbone, /, **settings):
    """What would be cached for a video of these frames."""
    embeddings = FrozenParameters(backbone, **{"precision": "float32", **settings}).embeddings
    job = Job(None, frames=len(frames), shared_frames=lambda asked: (frames[n] for n in asked.only))
    items = list(embeddings.compute(iter(()), job))
    assert len(items) == embeddings.length(len(frames))
    return np.stack(items)


def key(backbone, **settings):
    return FrozenParameters(backbone, **settings).embeddings.key
