"""Networks on stacked flow: backbones, sampling and the training loop."""
