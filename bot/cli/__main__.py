"""`python -m bot.cli`, for a service, which knows its Python but not where scripts were put."""

from bot.cli.main import main

main()
