#!/bin/sh
# On a Mac, double-click this file to start a session.
cd "$(dirname "$0")" || exit 1

# Not plain python3: on a Mac that is too old, and asks to install Xcode's tools.
for python in .venv/bin/python python3.11 python3.12; do
    if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11, 5))' 2>/dev/null; then
        exec "$python" scripts/make.py session "$@"
    fi
done
if command -v uv >/dev/null; then # It fetches the right Python by itself.
    exec uv run --no-project --isolated --python '>=3.11.5,<3.13' python scripts/make.py session "$@"
fi
echo "Rulecraft needs Python 3.11 or 3.12, and neither was found." >&2
echo "Install Python 3.11.9 from python.org, and then start again." >&2
exit 1
