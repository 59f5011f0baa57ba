"""Frames and labels: images, LabelMe, COCO, screening, review and splits. No torch."""
