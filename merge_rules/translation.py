"""Mark text for translation, without depending on Django."""


def gettext_noop(text: str) -> str:
    """xgettext collects the text by this name. Whoever shows it looks up the translation."""
    return text
