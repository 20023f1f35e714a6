from pathlib import Path

from bot.config.reference.files import generated

for file, content in generated(Path.cwd()).items():
    file.write_text(content)
