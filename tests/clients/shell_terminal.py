"""Types into a shell on a pseudo-terminal. The arguments are the shell's command line."""

import fcntl
import os
import pty
import re
import select
import struct
import sys
import termios
from pathlib import Path

CTRL_C, CTRL_D = "\x03", "\x04"
ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
PATIENCE_SECONDS = 60

child, terminal = pty.fork()
if child == 0:
    fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 24, 200, 0, 0))
    os.execv(sys.argv[1], sys.argv[1:])


def enter(keys: str, *replies: str) -> str:
    """Types, and reads until the replies have come in their order."""
    os.write(terminal, keys.encode())
    shown = ""
    while not re.search(
        ".*".join(map(re.escape, replies)), ESCAPE.sub("", shown), re.DOTALL
    ):
        assert select.select([terminal], [], [], PATIENCE_SECONDS)[0], (replies, shown)
        shown += os.read(terminal, 1 << 16).decode(errors="replace")
    return shown


def run(keys: str, reply: str) -> str:
    return enter(keys + "\r", reply, "freshet> ")


enter("", "freshet> ")
shown = run(
    "CREATE TABLE pets (id INT PRIMARY KEY, species STRING)\r"
    "WITH (KAFKA_TOPIC='pets', VALUE_FORMAT='JSON');",
    "Table created",
)
assert "\x1b[1;34mCREATE\x1b[0m" in shown, "keywords are coloured"
run("INSERT INTO pets VALUES (1, 'cat'), (2, 'cat'); SELECT 6 * 7;", "42")
run("SELECT specie\t FROM pet\t LIMIT 1;", "(1 row)")
run("SELECT nothing FROM pets;", "^^^^^^^")
enter("SELECT 'abandoned" + CTRL_C, "abandoned", "freshet> ")
query = "SELECT species, COUNT(*) FROM pets GROUP BY species EMIT CHANGES;\r"
enter(query, "cat ", " 2", "Ctrl-C stops")
assert "\x1b[4A" in enter(CTRL_C, "(1 row)", "freshet> "), "the table is drawn in place"
run("DEFINE key = 'hunter2'; SELECT 'defined' AS a;", "(1 row)")
os.write(terminal, CTRL_D.encode())
assert os.waitpid(child, 0)[1] == 0

history = Path("~/.freshet_history").expanduser().read_text()
assert "SELECT species FROM" in history and "hunter2" not in history, history
