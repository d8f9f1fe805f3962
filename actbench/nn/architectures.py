"""The networks of single papers. They import torch, so they stand apart from their methods.

They are C3D, slow fusion, FSTCN, two-stream fusion, key volume mining, the composite LSTM and the
attentive probe.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn

from actbench._utils.arrays import Array
from actbench._utils.torch_utils import autocast, load_state, read_tensors, to_device
from actbench.errors import InputError
from actbench.nn.backbone import feature_map_shape, make_backbone
from actbench.nn.network import StackedFrameClassifier, VideoClassifier
from actbench.nn.recipe import ClipRecipe, Recipe, TrainingRecipe

_MOTION_GAIN = 4  # what changes within a clip has about a quarter of a frame's deviation

_C3D_STAGES = ((64,), (128,), (256, 256), (512, 512), (512, 512))
_SPORTS_1M_MEAN = (104, 117, 128)  # with which mmaction2 feeds that checkpoint, unscaled
_C3D_HEADS = ("cls_head.", "fc8.", "head.")

_FSTCN_CHANNELS = 128  # of the maps that both branches start from
_FSTCN_FILTERS = 32  # of each convolution over time
_FSTCN_KERNELS = (3, 5)

_FUSION_SHARES = (0.25, 0.75)  # of the spatial and the temporal map, at the start


class ClipNetwork(VideoClassifier):
    """Convolutions over (channel, time, height, width), two hidden layers and a head.

    A subclass adds its layers to `body`, and then calls `finish`.
    """

    recipe: ClipRecipe

    def __init__(self, recipe: ClipRecipe, frames: int, device: str) -> None:
        super().__init__(recipe, channels=3, device=device, images_per_view=frames)
        self.frames = frames
        self.body = nn.Sequential()
        self._channels = 3
        self._memory_format = torch.contiguous_format if device == "mps" else torch.channels_last_3d

    def add_convolution(
        self,
        name: str,
        channels: int,
        kernel: Sequence[int],
        stride: Sequence[int] = (1, 1, 1),
        padding: Sequence[int] = (1, 1, 1),
    ) -> None:
        """Add a convolution and its ReLU. `channels` is the paper's, which `width` multiplies."""
        width = self._narrowed(channels)
        block = nn.Sequential()
        block.conv = nn.Conv3d(self._channels, width, kernel, stride, padding)  # type: ignore[arg-type]
        nn.init.kaiming_normal_(block.conv.weight)
        if self.recipe.batch_norm:
            block.norm = nn.BatchNorm3d(width)
        block.relu = nn.ReLU(inplace=True)
        self.body.add_module(name, block)
        self._channels = width

    def finish(self, hidden: int, class_count: int) -> None:
        """Add the linear layers, and move the network to its device."""
        side = self.recipe.input_px
        try:
            with torch.no_grad():
                size = self.body.eval()(torch.zeros(1, 3, self.frames, side, side)).numel()
        except RuntimeError as error:
            raise InputError(f"The network does not take input_px={side}: {error}") from error
        width = self._narrowed(hidden)
        self.fc6 = nn.Linear(size, width)
        self.fc7 = nn.Linear(width, width)
        self.head = nn.Linear(width, class_count)
        self.dropout = nn.Dropout(self.recipe.dropout)
        self.to(self.device, memory_format=self._memory_format)  # type: ignore[call-overload]

    def _narrowed(self, channels: int) -> int:
        return max(round(channels * self.recipe.width), 1)

    def fc6_features(self, views: Tensor) -> Tensor:
        """Return the output of the first hidden layer, (views, features)."""
        clips = self.normalise(views).transpose(1, 2)
        if self.recipe.subtract_still:
            clips = _MOTION_GAIN * (clips - clips.mean(dim=2, keepdim=True))
        with autocast(self.precision, self.device):
            maps = self.body(clips.contiguous(memory_format=self._memory_format))
            features: Tensor = self.fc6(maps.flatten(1)).relu()
        return features

    def forward(self, views: Tensor) -> Tensor:
        features = self.fc6_features(views)
        with autocast(self.precision, self.device):
            hidden = self.fc7(self.dropout(features)).relu()
            logits: Tensor = self.head(self.dropout(hidden))
        return logits.float()


class C3dNetwork(ClipNetwork):
    """C3D (Tran et al., 2015): eight 3x3x3 convolutions and five pools.

    The first pool leaves time as it is. The layers have the names of mmaction2's checkpoints.
    """

    def __init__(self, recipe: ClipRecipe, frames: int, class_count: int, device: str) -> None:
        super().__init__(recipe, frames, device)
        for stage, widths in enumerate(_C3D_STAGES, start=1):
            for letter, channels in zip("ab", widths, strict=False):
                self.add_convolution(f"conv{stage}{letter}", channels, kernel=(3, 3, 3))
            size = (1, 2, 2) if stage == 1 else (2, 2, 2)
            padding = (0, 1, 1) if stage == len(_C3D_STAGES) else (0, 0, 0)
            self.body.add_module(f"pool{stage}", nn.MaxPool3d(size, padding=padding))
        self.finish(hidden=4096, class_count=class_count)

    def load_pretrained(self, file: str) -> None:
        """Take all but the head from a file, whether that holds a backbone or a recogniser."""
        state = {}
        for key, tensor in read_tensors(file).items():
            name = key.removeprefix("backbone.")
            if not name.startswith(_C3D_HEADS):
                state[f"body.{name}" if name.startswith("conv") else name] = tensor
        new = self.head.state_dict(prefix="head.") | dict(self.named_buffers(recurse=False))
        load_state(self, state | new, file, "c3d")

    def rgb_normalisation(self) -> tuple[Array, Array]:
        if self.recipe.weights:
            return np.array(_SPORTS_1M_MEAN), np.ones(3)
        return super().rgb_normalisation()

    def descriptor(self, views: Tensor) -> Array:
        """Return a video's descriptor: the mean fc6 of its views, at unit length."""
        features = self.infer(self.fc6_features, views)
        return nn.functional.normalize(features.float().mean(dim=0), dim=0).cpu().numpy()


class SlowFusionNetwork(ClipNetwork):
    """Slow fusion (Karpathy et al., 2014), whose convolutions turn 10 frames into 4, 2 and 1."""

    def __init__(self, recipe: ClipRecipe, frames: int, class_count: int, device: str) -> None:
        super().__init__(recipe, frames, device)
        self.add_convolution("conv1", 96, (4, 11, 11), stride=(2, 3, 3), padding=(0, 4, 4))
        self._add_pool(1, normalise=not recipe.batch_norm)
        self.add_convolution("conv2", 256, (2, 5, 5), stride=(2, 1, 1), padding=(0, 2, 2))
        self._add_pool(2, normalise=not recipe.batch_norm)
        self.add_convolution("conv3", 384, (2, 3, 3), stride=(2, 1, 1), padding=(0, 1, 1))
        self.add_convolution("conv4", 384, (1, 3, 3), padding=(0, 1, 1))
        self.add_convolution("conv5", 256, (1, 3, 3), padding=(0, 1, 1))
        self._add_pool(5, normalise=False)
        self.finish(hidden=4096, class_count=class_count)

    def _add_pool(self, number: int, *, normalise: bool) -> None:
        if normalise:
            self.body.add_module(f"norm{number}", nn.LocalResponseNorm(5, beta=0.5, k=2))
        self.body.add_module(f"pool{number}", nn.MaxPool3d((1, 2, 2)))


def sparsity_concentration(probabilities: Tensor) -> Tensor:
    """Return how peaked each row of (views, classes) is, from 0 for even to 1 for certain."""
    classes = probabilities.shape[1]
    return (classes * probabilities.amax(dim=1) - 1) / max(classes - 1, 1)


def _hidden(size: int, width: int, dropout: float) -> list[nn.Module]:
    return [nn.Flatten(), nn.Linear(size, width), nn.ReLU(), nn.Dropout(dropout)]


class FactorisedNetwork(VideoClassifier):
    """FSTCN (Sun et al., 2015): 2D convolutions on each picture, and only then over time.

    A view holds `differences` frames and then the later frame of each, as the method cuts it.
    """

    def __init__(
        self, recipe: Recipe, differences: int, hidden: int, class_count: int, device: str
    ) -> None:
        super().__init__(recipe, channels=3, device=device, images_per_view=differences + 1)
        self.spatial: Any = make_backbone(recipe, 3, class_count)
        if isinstance(self.spatial, timm.models.ResNet):  # the paper shares only the lower layers
            self.spatial.layer4 = self.spatial.fc = nn.Identity()
            self.spatial.num_features = self.spatial.feature_info[-2]["num_chs"]
        channels, height, width = feature_map_shape(self.spatial, recipe, 3)
        # Only its convolutions are used, and VGG's linear layers would take 500 MB.
        self.spatial.head = self.spatial.pre_logits = self.spatial.hidden = nn.Identity()
        places = height * width
        # The paper's permutation is a learned matrix, which puts related channels side by side.
        self.permutation = nn.Linear(channels, _FSTCN_CHANNELS)
        self.temporal = nn.ModuleList(
            nn.Conv2d(places, _FSTCN_FILTERS, size, padding=size // 2) for size in _FSTCN_KERNELS
        )
        motion_size = len(self.temporal) * _FSTCN_FILTERS * math.ceil(differences / 3)
        self.motion = nn.Sequential(
            nn.ReLU(),
            nn.MaxPool2d((3, 2), ceil_mode=True),
            *_hidden(motion_size * _FSTCN_CHANNELS // 2, hidden, recipe.dropout),
        )
        self.appearance = nn.Sequential(
            nn.Conv2d(channels, _FSTCN_CHANNELS, 3, padding=1),
            nn.ReLU(),
            *_hidden(_FSTCN_CHANNELS * places, hidden, recipe.dropout),
        )
        self.head = nn.Linear(2 * hidden, class_count)
        self._memory_format = torch.contiguous_format if device == "mps" else torch.channels_last
        self.to(device, memory_format=self._memory_format)  # type: ignore[call-overload]

    def head_parameters(self) -> list[nn.Parameter]:
        """Return all the layers that were not pretrained."""
        pretrained = set(self.spatial.parameters())
        return [parameter for parameter in self.parameters() if parameter not in pretrained]

    def forward(self, views: Tensor) -> Tensor:
        earlier, later = self.normalise(views).chunk(2, dim=1)
        middle = earlier.shape[1] // 2
        pictures = torch.cat([earlier[:, middle : middle + 1], later - earlier], dim=1)
        batch = pictures.flatten(0, 1).contiguous(memory_format=self._memory_format)
        with autocast(self.precision, self.device):
            maps = self.spatial.forward_features(batch).unflatten(0, pictures.shape[:2])
            # Each place becomes a channel, whose plane is time by feature.
            planes = self.permutation(maps[:, 1:].flatten(3).permute(0, 3, 1, 2))
            motion = self.motion(torch.cat([conv(planes) for conv in self.temporal], dim=1))
            logits: Tensor = self.head(torch.cat([self.appearance(maps[:, 0]), motion], dim=1))
        return logits.float()

    def video_probabilities(self, outputs: Tensor) -> Tensor:
        """Return the mean of the views' probabilities, weighted by how peaked each is."""
        probabilities = outputs.softmax(dim=1)
        weights = sparsity_concentration(probabilities).clamp(min=1e-6)
        return weights @ probabilities / weights.sum()


def fusion_convolution(channels: int) -> nn.Conv3d:
    """Return a 3x3x3 convolution that starts as a smoothed, weighted sum of two joined maps."""
    line = torch.exp(-torch.tensor([-1.0, 0.0, 1.0]).square() / 2)
    line /= line.sum()
    gaussian = torch.einsum("t,y,x->tyx", line, line, line)
    identities = torch.cat([share * torch.eye(channels) for share in _FUSION_SHARES], dim=1)
    convolution = nn.Conv3d(2 * channels, channels, 3, padding=1)
    convolution.weight.data = identities[:, :, None, None, None] * gaussian
    assert convolution.bias is not None
    nn.init.zeros_(convolution.bias)
    return convolution


class FusedStreams(VideoClassifier):
    """Two streams whose last maps meet in the spatial one's head (Feichtenhofer et al., 2016).

    A view is (snippet, channel, height, width), with a frame's 3 channels and then its flows'.
    Its outputs are the logits of both heads, (views, 2, classes).
    """

    freezes_statistics = True  # they stay as the streams learnt them

    def __init__(
        self,
        spatial: StackedFrameClassifier,
        temporal: StackedFrameClassifier,
        recipe: Recipe,
        snippets: int,
        device: str,
    ) -> None:
        super().__init__(recipe, channels=1, device=device, images_per_view=snippets)
        self.spatial = spatial
        self.temporal = temporal
        self._pools_space = isinstance(spatial.backbone, timm.models.VGG)
        for stream in (spatial, temporal):
            backbone: Any = stream.backbone
            if self._pools_space:
                backbone.features[-1] = nn.Identity()  # the pool in 3D takes its place
            stream.requires_grad_(True)
        channels = feature_map_shape(spatial.backbone, recipe, 3)[0]
        self.fusion = fusion_convolution(channels).to(device)
        for layer in self.modules():
            if isinstance(layer, nn.Dropout):
                layer.p = recipe.dropout

    def head_parameters(self) -> list[nn.Parameter]:
        return self.spatial.head_parameters() + self.temporal.head_parameters()

    @torch.no_grad()
    def _maps(self, stream: StackedFrameClassifier, views: Tensor) -> Tensor:
        """Return a stream's last maps (views, channel, snippet, height, width), untrainable."""
        backbone: Any = stream.backbone
        maps: Tensor = backbone.forward_features(stream.images(views.flatten(0, 1).unsqueeze(1)))
        return torch.unflatten(maps, 0, views.shape[:2]).transpose(1, 2)

    def _logits(self, stream: StackedFrameClassifier, maps: Tensor) -> Tensor:
        """Return a stream's head on maps that are pooled by their maximum over time."""
        pooled = maps.amax(dim=2)
        if self._pools_space:
            pooled = nn.functional.max_pool2d(pooled, 3, stride=2, padding=1)
        backbone: Any = stream.backbone
        logits: Tensor = backbone.forward_head(pooled)
        return logits

    def forward(self, views: Tensor) -> Tensor:
        with autocast(self.precision, self.device):
            appearance = self._maps(self.spatial, views[:, :, :3])
            motion = self._maps(self.temporal, views[:, :, 3:])
            fused = self.fusion(torch.cat([appearance, motion], dim=1)).relu()
            heads = [self._logits(self.spatial, fused), self._logits(self.temporal, motion)]
        return torch.stack(heads, dim=1).float()

    def loss_sum(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Return the mean of the two heads' losses."""
        fused, temporal = outputs.unbind(dim=2)
        return (super().loss_sum(fused, labels) + super().loss_sum(temporal, labels)) / 2

    def video_probabilities(self, outputs: Tensor) -> Tensor:
        """Return the mean of the two heads' probabilities."""
        return outputs.mean(dim=0).softmax(dim=1).mean(dim=0)


class KeyVolumeClassifier(StackedFrameClassifier):
    """Learns a video's class from one volume of its bag, by sigmoids (Zhu et al., 2016)."""

    def __init__(self, backbone: nn.Module, recipe: Recipe, channels: int, device: str) -> None:
        super().__init__(backbone, recipe, channels, device)
        # Every response starts near one over the number of classes, and not at a half.
        for parameter in self.head_parameters():
            if parameter.ndim == 1:
                nn.init.constant_(parameter, -math.log(len(parameter)))

    def loss_sum(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Return the loss of the logits (videos, volumes, classes).

        The true class takes one volume, drawn in proportion to its response: "stochastic out".
        For every other class, all the volumes are negatives.
        """
        is_true = nn.functional.one_hot(labels, outputs.shape[2]).unsqueeze(1)
        true_logs = nn.functional.logsigmoid((outputs * is_true).sum(dim=2))
        # A diverged network must reach the trainer's check, and not fail in the draw.
        shares = true_logs.detach().nan_to_num().softmax(dim=1)
        key_volumes = torch.multinomial(shares, 1)
        negatives = nn.functional.softplus(outputs) * (1 - is_true)
        return negatives.mean(dim=1).sum() - true_logs.gather(1, key_volumes).sum()

    def video_probabilities(self, outputs: Tensor) -> Tensor:
        """Return each class's mean response, as a share of all."""
        return nn.functional.logsigmoid(outputs).logsumexp(dim=0).softmax(dim=0)


class _LstmEncoder(VideoClassifier):
    """An LSTM that reads the first `frames` of views (n, time, features)."""

    def __init__(
        self, recipe: TrainingRecipe, features: int, units: int, frames: int, device: str
    ) -> None:
        super().__init__(recipe, channels=features, device=device)
        self.encoder = nn.LSTM(features, units, batch_first=True)
        self.frames = frames
        self.micro_batch_size = max(recipe.batch, self.micro_batch_size)  # features are small

    def normalise(self, views: Tensor) -> Tensor:
        return (to_device(views, self.device) - self.mean.ravel()) * self.factor.ravel()


class _LstmDecoder(nn.Module):
    """Unrolls a state into features, with no input of its own."""

    def __init__(self, features: int, units: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(1, units, batch_first=True)
        self.output = nn.Linear(units, features)

    def forward(self, state: tuple[Tensor, Tensor], steps: int) -> Tensor:
        no_input = state[0].new_zeros(state[0].shape[1], steps, 1)
        features: Tensor = self.output(self.lstm(no_input, state)[0])
        return features


class CompositeAutoencoder(_LstmEncoder):
    """From the encoder's last state, rebuilds its frames backwards and predicts those that follow.

    Its outputs are each view's mean squared error. It never sees a label (Srivastava et al., 2015).
    """

    def __init__(
        self, recipe: TrainingRecipe, features: int, units: int, frames: int, device: str
    ) -> None:
        super().__init__(recipe, features, units, frames, device)
        self.rebuilder = _LstmDecoder(features, units)
        self.predictor = _LstmDecoder(features, units)
        self.to(device)

    def head_parameters(self) -> list[nn.Parameter]:
        return [*self.rebuilder.output.parameters(), *self.predictor.output.parameters()]

    def forward(self, views: Tensor) -> Tensor:
        past, future = self.normalise(views).tensor_split([self.frames], dim=1)
        _, state = self.encoder(past)
        decoded = [self.rebuilder(state, self.frames), self.predictor(state, future.shape[1])]
        errors = torch.cat(decoded, dim=1) - torch.cat([past.flip(1), future], dim=1)
        return errors.square().mean(dim=(1, 2))

    def loss_sum(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return outputs.mean(dim=1).sum()


class LstmClassifier(_LstmEncoder):
    """The encoder, with a linear layer at every step. A view's logits are their mean."""

    def __init__(
        self,
        recipe: TrainingRecipe,
        features: int,
        units: int,
        frames: int,
        class_count: int,
        device: str,
    ) -> None:
        super().__init__(recipe, features, units, frames, device)
        self.dropout = nn.Dropout(recipe.dropout)
        self.head = nn.Linear(units, class_count)
        self.to(device)

    def forward(self, views: Tensor) -> Tensor:
        steps, _ = self.encoder(self.dropout(self.normalise(views)))
        logits: Tensor = self.head(self.dropout(steps))
        return logits.mean(dim=1)


class AttentiveClassifier(VideoClassifier):
    """Self-attention blocks, pooling by one learnt query, and a linear layer (Assran et al., 2025).

    A sample is (frames, tokens, features). Each head also has a logit for each place, by which it
    can prefer a time, as an image model's tokens say nothing of that.
    """

    # Adam moves a weight by about the learning rate a step, and logits must move by several units.
    _QUERY_SCALE = 3
    _PLACE_SCALE = 10

    def __init__(
        self,
        recipe: TrainingRecipe,
        shape: tuple[int, ...],
        depth: int,
        heads: int,
        class_count: int,
        device: str,
    ) -> None:
        frames, tokens, features = shape
        super().__init__(recipe, features, device)
        heads = math.gcd(heads, features)
        self.blocks = nn.Sequential()
        for _ in range(depth - 1):
            options: dict[str, Any] = {"dropout": 0.0, "batch_first": True, "norm_first": True}
            self.blocks.append(
                nn.TransformerEncoderLayer(
                    features, heads, 4 * features, activation="gelu", **options
                )
            )
        # A query times the keys' weights is one vector a head, so no token needs its own key.
        self.queries = nn.Parameter(torch.zeros(heads, features))
        times = nn.functional.one_hot(torch.arange(heads) % frames, frames)
        self.place_logits = nn.Parameter(times[..., None].repeat(1, 1, tokens) / self._PLACE_SCALE)
        # Values are linear too, so they are made from what each head has pooled.
        self.values = nn.Parameter(torch.eye(features).view(features, heads, -1).clone())
        self.head = nn.Sequential(
            nn.LayerNorm(features), nn.Dropout(recipe.dropout), nn.Linear(features, class_count)
        )
        self.to(device)

    def forward(self, views: Tensor) -> Tensor:
        tokens = to_device(views, self.device).flatten(1, 2).float()
        mean, factor = self.mean.flatten(), self.factor.flatten()
        if self.blocks:
            with autocast(self.precision, self.device):
                tokens = self.blocks((tokens - mean) * factor).float()
            mean, factor = torch.zeros_like(mean), torch.ones_like(factor)
        # Standardising the query and the result is the same as standardising every token.
        logits = (self._QUERY_SCALE * self.queries * factor) @ tokens.transpose(1, 2)
        weights = (logits + self._PLACE_SCALE * self.place_logits.flatten(1)).softmax(dim=-1)
        pooled = (weights @ tokens - mean) * factor
        scores: Tensor = self.head(torch.einsum("nhf,fhv->nhv", pooled, self.values).flatten(1))
        return scores
