name: "@cropscout/buttons"
version: 1.0.0
description: Keep, drop, normal, anomalous and undo
operators:
  - keep_in_grid
  - drop_in_grid
  - normal_in_grid
  - anomalous_in_grid
  - undo_in_grid
  - keep_in_viewer
  - drop_in_viewer
  - normal_in_viewer
  - anomalous_in_viewer
  - undo_in_viewer
