"""The source of a clip, where its file is named as UCF101's or HMDB51's are."""

import re

_UCF = re.compile(r"v_(\w+?)_(g\d+)_c\d+")
# In an HMDB51 name only these classes have two words, and no mark shows where the class begins.
_TWO_WORD_CLASSES = (
    "brush_hair|climb_stairs|draw_sword|fall_floor|flic_flac|kick_ball|ride_bike|ride_horse"
    "|shake_hands|shoot_ball|shoot_bow|shoot_gun|swing_baseball|sword_exercise"
)
_HMDB = re.compile(rf"(.+?)_(?:{_TWO_WORD_CLASSES}|[^_]+)_[a-z]_[a-z]{{2}}_np\d+_[a-z]{{2}}_")


def source_in_name(file_name: str) -> str | None:
    """Return the source group that a file's name gives, as the official lists would, or None."""
    ucf = _UCF.search(file_name)
    if ucf:
        return f"{ucf[1]}/{ucf[2]}"
    hmdb = _HMDB.match(file_name)
    return hmdb[1] if hmdb else None
