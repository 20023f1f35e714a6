"""What the code in this process has logged."""

from contextlib import contextmanager

from loguru import logger


@contextmanager
def captured_log():
    lines = []
    sink = logger.add(lambda line: lines.append(str(line).rstrip()), format="{message}", level="INFO")
    try:
        yield lines
    finally:
        logger.remove(sink)
