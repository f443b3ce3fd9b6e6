"""The translated rules leave out the files that `rsync` does."""

import re
from pathlib import PurePath

import pytest

from terraform_ansible.report import rsync_filter

FILES = ["a.log", "a.txt", "cache", "sub/a.log", "sub/cache/x", "sub/deep/b+c.txt"]

FILTER_FILES = {"list": "# Logs\n*.log\n", "site/.ignore": "/a.txt\n"}

# Each has the source, the task's options, and the files that are left out.
CASES = [
    ("site/", [], []),
    ("site/", ["--exclude=*.log"], ["a.log", "sub/a.log"]),
    ("site/", ["--exclude", "'/*.log'"], ["a.log"]),
    ("site/", ["--exclude=cache/"], ["sub/cache/x"]),
    ("site/", ["--exclude=sub/*.log", "--exclude=b+[a-c].tx?"], ["sub/a.log", "sub/deep/b+c.txt"]),
    ("site/", ["--exclude=/sub/**.txt"], ["sub/deep/b+c.txt"]),
    ("site/", ["--exclude=deep/***"], ["sub/deep/b+c.txt"]),
    ("site/", ["--include=/a.log", "--filter='- *.log'"], ["sub/a.log"]),
    ("site/", ["--exclude-from=list"], ["a.log", "sub/a.log"]),
    ("site", ["--filter=':- .ignore'"], ["a.txt"]),
    ("site", ["--exclude=/a.log", "--exclude=/site/cache"], ["cache"]),
]


def is_left_out(file, rules):
    folders = [f"{folder}/" for folder in PurePath(file).parents if folder.name]
    return any(
        next((rule["excludes"] for rule in rules if re.search(rule["pattern"], name)), False)
        for name in [*folders, file]
    )


@pytest.mark.parametrize(("source", "options", "expected"), CASES)
def test_files_that_are_left_out(tmp_path, source, options, expected):
    (tmp_path / "site").mkdir()
    for name, text in FILTER_FILES.items():
        (tmp_path / name).write_text(text)
    rules = rsync_filter.rules(f"{tmp_path}/{source}", options, lambda name: f"{tmp_path}/{name}")
    assert [file for file in FILES if is_left_out(file, rules)] == expected
