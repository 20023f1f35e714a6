"""Making files, and finding them in the snapshots."""

import zlib


def fill(folder, contents):
    for name, content in contents.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)


def copies(state_dir, text):
    """The files in the snapshots that hold the text, packed or not."""

    def content(path):
        try:
            return zlib.decompress(path.read_bytes()) if path.match("objects/*/*") else path.read_bytes()
        except FileNotFoundError:  # the bot has just removed it
            return b""

    return [it for it in state_dir.glob("snapshots/**/*") if it.is_file() and text.encode() in content(it)]
