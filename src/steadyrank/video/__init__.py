"""Background, foreground and masks of a video, a folder of images or an array."""

from steadyrank.video.layer import Layer
from steadyrank.video.separation import Separation, separate

__all__ = ["Layer", "Separation", "separate"]
