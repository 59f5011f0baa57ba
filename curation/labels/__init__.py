"""What people drew and decided: LabelMe, COCO, classes, votes and decisions."""
