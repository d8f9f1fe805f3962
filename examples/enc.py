"""A frozen encoder of your own: `actbench evaluate "enc.py:Enc[width=64]"`."""

from torch import Tensor, nn


class Enc(nn.Module):
    """Takes clips (n, 3, time, height, width). Its weights are random until you give a file."""

    num_frames = 8
    image_size = 32

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Conv3d(3, width, kernel_size=3, stride=2), nn.ReLU())

    def forward_features(self, clips: Tensor) -> Tensor:
        """Return the map whose places are the tokens of `attentive`."""
        return self.body(clips)

    def forward(self, clips: Tensor) -> Tensor:
        return self.forward_features(clips).mean(dim=(2, 3, 4))
