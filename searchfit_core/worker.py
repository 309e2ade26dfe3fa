"""What each process runs under --num-gpus: the job that `processes.together` left in a folder."""

import logging
import os
import pickle
import sys
from pathlib import Path

from searchfit_core.errors import SearchfitError
from searchfit_core.logs import quieten_libraries, quietly


def main(folder: Path) -> None:
    first = os.environ["RANK"] == "0"
    handler = logging.StreamHandler()
    # On a terminal, the stage's bar is on the line that a message takes, and is drawn again below it.
    handler.setFormatter(logging.Formatter("\r\x1b[K%(message)s" if sys.stderr.isatty() else "%(message)s"))
    quieten_libraries(handler, logging.INFO if first else logging.ERROR)
    try:
        with quietly():
            result = pickle.loads((folder / "job").read_bytes())()
    except SearchfitError as error:
        (folder / "failure").write_text(str(error), encoding="utf-8")
        sys.exit(1)
    if first:
        (folder / "result").write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
