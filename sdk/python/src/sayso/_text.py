"""Making a server's words safe to show."""

import unicodedata


def plain(text: str, max_chars: int = 500) -> str:
    """One line, without control, direction or invisible characters."""
    visible = (it for it in text if it.isspace() or unicodedata.category(it) not in _HIDDEN)
    line = " ".join("".join(visible).split())
    cut = len(line) - max_chars
    return f"{line[:max_chars]}… [{cut} more]" if cut > 0 else line


_HIDDEN = {"Cc", "Cf", "Cs"}
