"""Background, foreground and masks of a video, a folder of images, an array or a live camera."""

from steadyrank.video.layer import Layer
from steadyrank.video.pan import MovingCameraWarning
from steadyrank.video.separation import Separation, separate
from steadyrank.video.stream import Stream

__all__ = ["Layer", "MovingCameraWarning", "Separation", "Stream", "separate"]
