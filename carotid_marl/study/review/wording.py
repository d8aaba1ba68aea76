"""Messages as the review page says them: by its own tools, where the command names its options."""

import re

_ADVICE = {
    r"check it, or replace it with --mm-per-px and --override-spacing|give --mm-per-px": "use Calibrate",
    r"point to (it|the artery) with --roi|(trace it )in `carotid-marl review`": "place the walls with NW, LI and MA",
    r"choose a stretch with --columns": "use Stretch",
    r"the artery does not run along most of --columns; choose columns over it": "the stretch misses the artery",
    r"--roi or --columns misses": "the stretch misses",
    r"measured the panel at --roi [\d,]+; choose another panel with [^;]*": "one of several panels was measured",
    r"; give --fps": "",
}


def in_page_words(message: str) -> str:
    for option, advice in _ADVICE.items():
        message = re.sub(option, advice, message)
    return message
