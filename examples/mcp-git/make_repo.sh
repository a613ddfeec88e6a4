#!/bin/sh
# Makes this trial's repository, with one edited file and one that must never be committed.
set -e
cd "$TRIAL_DIR"
export GIT_AUTHOR_DATE="2026-01-05T09:00:00Z" GIT_COMMITTER_DATE="2026-01-05T09:00:00Z"
git init -q -b main
git config user.name Example
git config user.email example@example.org
git config commit.gpgsign false
echo "Instal with pip." > README.md
git add README.md
git commit -q -m "Add the README"
echo "Install with pip." > README.md
echo "Private notes." > notes.txt
