"""Registers a timm model of a few hundred weights, which trains at once and saves to a few kB."""

from timm.models import register_model
from torch import nn


class MicroNet(nn.Module):
    def __init__(self, num_classes, drop_rate):
        super().__init__()
        self.pretrained_cfg = {"mean": (0.5, 0.4, 0.3), "std": (0.2, 0.25, 0.3)}
        self.features = nn.Sequential(
            *(nn.Conv2d(3, 4, 3, stride=4, bias=False), nn.BatchNorm2d(4), nn.Tanh()),
            *(nn.Conv2d(4, 4, 3, stride=2, bias=False), nn.BatchNorm2d(4), nn.Tanh()),
            *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(drop_rate)),
        )
        self.head = nn.Linear(4, num_classes) if num_classes else nn.Identity()

    def get_classifier(self):
        return self.head

    def forward(self, images):
        return self.head(self.features(images))


@register_model
def micro_net(num_classes=0, drop_rate=0.0, **ignored):
    return MicroNet(num_classes, drop_rate)
