"""What launchd runs. It restarts on every exit code but 0, so a bad config has to end with that."""

from bot.cli.main import BAD_CONFIG, main

try:
    main()
except SystemExit as ending:
    if ending.code != BAD_CONFIG:
        raise
