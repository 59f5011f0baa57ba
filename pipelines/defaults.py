"""Defaults that the commands and the Python functions share."""

WORKSPACE = "workspace"
DEMO_FOLDER = "cropscout-demo"
TRUNK = "vit_small_patch14_dinov2.lvd142m"
TARGET_SENSITIVITY = 0.95
CACHE_GB = 10.0
FRAMES_FOLDER = "frames"
STUDIES = ("views", "outliers", "size", "losses", "pretraining", "baselines")
STUDY_FRACTION = 0.3
BASELINES = (
    "vit_tiny_patch16_224.augreg_in21k_ft_in1k",
    "swin_tiny_patch4_window7_224.ms_in22k_ft_in1k",
    "mvitv2_tiny",
    "pvt_v2_b0",
    "pit_ti_224",
)
BASELINE_SIDE = 224
PRETRAINING_EPOCHS = 30
