"""The composite LSTM (Srivastava et al., 2015), and the classifier that starts from it."""

import torch
from torch import Tensor, nn

from actbench._utils.torch_utils import to_device
from actbench.nn.network import VideoClassifier
from actbench.nn.recipe import TrainingRecipe


class _Encoder(VideoClassifier):
    """An LSTM that reads the first `frames` of views (n, time, features)."""

    def __init__(
        self, recipe: TrainingRecipe, features: int, units: int, frames: int, device: str
    ) -> None:
        super().__init__(recipe, channels=features, device=device)
        self.encoder = nn.LSTM(features, units, batch_first=True)
        self.frames = frames
        self.micro_batch_size = max(recipe.batch, self.micro_batch_size)  # features are small

    def normalised(self, views: Tensor) -> Tensor:
        return (to_device(views, self.device) - self.mean.ravel()) * self.factor.ravel()


class _Decoder(nn.Module):
    """Unrolls a state into features, with no input of its own."""

    def __init__(self, features: int, units: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(1, units, batch_first=True)
        self.output = nn.Linear(units, features)

    def forward(self, state: tuple[Tensor, Tensor], steps: int) -> Tensor:
        no_input = state[0].new_zeros(state[0].shape[1], steps, 1)
        features: Tensor = self.output(self.lstm(no_input, state)[0])
        return features


class CompositeAutoencoder(_Encoder):
    """From the encoder's last state, rebuilds its frames backwards and predicts those that follow.

    Its outputs are each view's mean squared error. It never sees a label.
    """

    def __init__(
        self, recipe: TrainingRecipe, features: int, units: int, frames: int, device: str
    ) -> None:
        super().__init__(recipe, features, units, frames, device)
        self.rebuilder = _Decoder(features, units)
        self.predictor = _Decoder(features, units)
        self.to(device)

    def head_parameters(self) -> list[nn.Parameter]:
        return [*self.rebuilder.output.parameters(), *self.predictor.output.parameters()]

    def forward(self, views: Tensor) -> Tensor:
        past, future = self.normalised(views).tensor_split([self.frames], dim=1)
        _, state = self.encoder(past)
        decoded = [self.rebuilder(state, self.frames), self.predictor(state, future.shape[1])]
        errors = torch.cat(decoded, dim=1) - torch.cat([past.flip(1), future], dim=1)
        return errors.square().mean(dim=(1, 2))

    def summed_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return outputs.mean(dim=1).sum()


class LstmClassifier(_Encoder):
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

    def head_parameters(self) -> list[nn.Parameter]:
        return list(self.head.parameters())

    def forward(self, views: Tensor) -> Tensor:
        steps, _ = self.encoder(self.dropout(self.normalised(views)))
        logits: Tensor = self.head(self.dropout(steps))
        return logits.mean(dim=1)
