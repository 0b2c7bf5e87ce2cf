import sys

from support import SCRIPTS

sys.path.insert(0, str(SCRIPTS / "whatif"))  # for `cases`, which `./dev accuracy` uses too
