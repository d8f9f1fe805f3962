import numpy as np
import pytest
import torch

import actbench


def test_items_are_the_cached_data_with_their_labels(demo):
    data = actbench.TorchDataset(split=2, part="test", length=None)
    tensor, label = data[9]
    video = demo.videos[data.ids[9]]
    assert (data.ids, label) == (demo.splits[2].test, video.label)
    np.testing.assert_array_equal(tensor.permute(0, 2, 3, 1), video.flow())
    repeated, _ = actbench.TorchDataset(split=2, part="test", input="mos", length=30)[9]
    np.testing.assert_array_equal(
        repeated[video.frames - 1].permute(1, 2, 0), video.encoded("mos")[0]
    )
    with pytest.raises(actbench.ActbenchError, match="Choices: subtrain, test, train, validation"):
        actbench.TorchDataset(part="val")


def test_the_validation_part_is_the_protocols_and_is_cut_from_training(demo):
    (run,) = actbench.run("majority", protocol="validation", splits=2, progress=False).runs
    assert actbench.TorchDataset(split=2, part="validation").ids == run.record.ids
    subtrain = actbench.TorchDataset(split=2, part="subtrain").ids
    assert sorted(subtrain + run.record.ids) == sorted(demo.splits[2].train)


@pytest.mark.slow
def test_it_feeds_a_data_loader_with_workers(demo):
    data = actbench.TorchDataset(input="rgb", length=4)
    loader = torch.utils.data.DataLoader(data, 32, num_workers=1, multiprocessing_context="spawn")
    assert [(x.shape, x.dtype) for x, _ in loader] == [((32, 4, 3, 72, 96), torch.uint8)] * 2
    assert len({data[0][0].sum().item() for _ in range(20)}) > 1
