"""What the image runs. Docker restarts on every exit code, so a gateway with a bad config has to stay."""

import signal
import sys
import threading

from bot.cli.gateway import on_terminal
from bot.cli.main import BAD_CONFIG, main

try:
    main()
except SystemExit as ending:
    if ending.code == BAD_CONFIG and sys.argv[1:2] == ["gateway"] and not on_terminal():
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: sys.exit(BAD_CONFIG))
        print("Doing nothing until the container is restarted.", file=sys.stderr)
        threading.Event().wait()
    raise
