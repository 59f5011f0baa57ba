"""Defaults that the commands and the Python functions share."""

WORKSPACE = "workspace"
DEMO_FOLDER = "cropscout-demo"
TRUNK = "vit_small_patch14_dinov2.lvd142m"
TARGET_SENSITIVITY = 0.95
CACHE_GB = 10.0
FRAMES_FOLDER = "frames"
