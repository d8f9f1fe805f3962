"""A model of your own: `actbench run "finetune[backbone=net.py:Net]"`."""

from torch import nn


class Net(nn.Sequential):
    """Takes clips (n, channels, time, height, width), and returns features."""

    num_frames = 8
    image_size = 32

    def __init__(self, in_channels: int = 3) -> None:
        super().__init__(
            nn.Conv3d(in_channels, 32, kernel_size=3, stride=2, padding=1),
            nn.BatchNorm3d(32),
            nn.ReLU(),
            nn.Conv3d(32, 64, kernel_size=3, stride=2, padding=1),
            nn.BatchNorm3d(64),
            nn.ReLU(),
            nn.AdaptiveAvgPool3d(1),
            nn.Flatten(),
        )
