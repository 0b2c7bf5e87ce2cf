import re

import pytest

from support import ROOT

MAY_INCLUDE = {
    "formats": {"formats"},
    "capture": {"capture", "formats"},
    "analyze": {"analyze", "formats"},
    "tui": {"tui", "analyze", "formats"},
}


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_a_folder_includes_only_those_below_it(folder):
    sources = list((ROOT / folder).rglob("*.[ch]"))
    assert sources
    for source in sources:
        included = set(re.findall(r'^#include "([^/"]*)', source.read_text(), re.MULTILINE))
        assert included <= MAY_INCLUDE[folder], source
