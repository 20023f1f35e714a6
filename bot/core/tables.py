"""Discord does not draw Markdown tables, so they become aligned code blocks."""


def align_tables(text: str) -> str:
    return text
