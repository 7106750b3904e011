"""Chooses what the user left open."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from fsl_edge.training.augmentation import PRESETS, are_drawings
from fsl_edge.training.encoder import Encoder
from fsl_edge.training.photo_sets import PhotoSet, Reader
from fsl_edge.training.run_folder import Plan
from fsl_edge.training.settings import Settings
from fsl_edge.training.turns import TURNS


@dataclass(frozen=True)
class Regime:
    queries: int
    passes: int
    """How often each photo is seen, unless that takes fewer than `least_steps`."""
    least_steps: int
    rate: float
    transformer_rate: float


FROM_SCRATCH = Regime(queries=3, passes=30, least_steps=300, rate=1e-2, transformer_rate=5e-4)
FINE_TUNING = Regime(queries=1, passes=10, least_steps=200, rate=2e-4, transformer_rate=2e-5)
# A pretrained network learns fewer than FEW_PHOTOS by heart within a few hundred steps.
ANCHORED, FEW_PHOTOS = Regime(queries=1, passes=8, least_steps=60, rate=3e-5, transformer_rate=1e-5), 5000
MOST_STEPS = 20_000
# A teacher says more about each photo than a label does, so its student overfits later.
LEAST_DISTILLING_STEPS = 200
# A step takes as many photos as hold STEP_PIXELS, within these bounds.
STEP_PIXELS, LEAST_BATCH, MOST_BATCH = 1_000_000, 32, 128


def make_plan(settings: Settings, encoder: Encoder, photos: PhotoSet, reader: Reader, labelled: bool) -> Plan:
    count, augment = len(photos.photos), _augmentation(settings, encoder, photos, reader)
    # Faces are too far from what the backbones know for small steps.
    anchored = encoder.pretrained and count < FEW_PHOTOS and not settings.like
    regime = ANCHORED if anchored else FINE_TUNING if encoder.pretrained else FROM_SCRATCH
    batch = int(np.clip(STEP_PIXELS // encoder.image_size**2, LEAST_BATCH, MOST_BATCH))
    if labelled:
        each = settings.shot + (settings.queries or regime.queries)
        way = min(settings.way or max(batch // each, 2), len(photos.names) * PRESETS[augment].poses)
    else:
        each, way = 1, min(max(settings.way or batch, 3), count)
    least_steps = max(regime.least_steps, 0 if labelled else LEAST_DISTILLING_STEPS)
    usual_steps = int(np.clip(math.ceil(regime.passes * count / (way * each)), least_steps, MOST_STEPS))
    steps = settings.steps or (None if settings.minutes else usual_steps)
    transformer = any(isinstance(module, torch.nn.LayerNorm) for module in encoder.modules())
    rate = settings.learning_rate or (regime.transformer_rate if transformer else regime.rate)
    every_turn = labelled and PRESETS[augment].poses >= TURNS
    return Plan(encoder.image_size, way, each, steps, rate, augment, anchored, every_turn)


def _augmentation(settings: Settings, encoder: Encoder, photos: PhotoSet, reader: Reader) -> str:
    if settings.augment != "auto":
        return settings.augment
    if settings.like == "faces":
        return "faces"
    if encoder.pretrained or settings.method == "distill":
        return "photos"
    sample = photos.photos[:: max(len(photos.photos) // 64, 1)]
    return "drawings" if are_drawings([reader.pixels(photo) for photo in sample]) else "mirrored"
