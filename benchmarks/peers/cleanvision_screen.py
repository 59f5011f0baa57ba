"""cleanvision with its defaults: FOLDER, and a JSON file for each image's issues."""

import json
import sys
from pathlib import Path

from cleanvision import Imagelab

if __name__ == "__main__":
    lab = Imagelab(data_path=sys.argv[1])
    lab.find_issues(verbose=False)
    kinds = [column for column in lab.issues if column.startswith("is_")]
    found = {
        Path(path).name: [kind[3:-6] for kind in kinds if row[kind]]
        for path, row in lab.issues.iterrows()
    }
    Path(sys.argv[2]).write_text(json.dumps(found))
