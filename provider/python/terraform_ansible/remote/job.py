"""The job that the provider sends: a line of JSON for the `Heading`, and one for the `Job`.

The provider's side is `ansible/remote/job.rs`.
"""

from __future__ import annotations

from typing import TypedDict


class Heading(TypedDict):
    # Another job can stop this one by this name.
    id: str
    # The job's private folder, its *slot*, goes in the first of these folders that is writable.
    parents: list[str]
    # Jobs with the same seed get the same slot, unless they overlap.
    seed: str
    # The text that stands for the slot's path everywhere in the job.
    placeholder: str


class Prompt(TypedDict):
    """If `question` comes before `success`, then `answer` is to be sent."""

    question: str
    answer: str
    success: str


class Requirements(TypedDict):
    file: str
    # The folder to install into, in which `~` is this machine's.
    folder: str
    # The run finds that folder through a link here.
    link: str


class Run(TypedDict):
    arguments: list[str]
    events: str
    known_hosts: str
    search_paths: list[str]
    requirements: Requirements | None
    start_seconds: float | None
    seconds: float


class Session(TypedDict):
    line: list[str]
    folder: str
    prompt: Prompt | None
    # The indexes of the entries of `Replay.texts` that make up the session's input.
    input: list[int]


class Replay(TypedDict):
    # The states that the recorded checks left this machine in. See `inputs`.
    states: list[str]
    texts: list[str]
    # For each host, the sessions to run in order.
    hosts: list[list[Session]]
    width: int
    seconds: float


class Stop(TypedDict):
    id: str
    # The `machine_id` of the job to stop. It is empty if that job has not reported one.
    machine: str


class Work(TypedDict, total=False):
    """A job's work has exactly one of these keys."""

    ask: list[str]
    run: Run
    replay: Replay
    stop: Stop


class Job(TypedDict):
    # The provider's files are under these folders.
    shared: list[str]
    # If the files are copies, their paths have this prefix, and they were made at `copied_at`.
    root: str
    copied_at: float | None
    folder: str
    # The resource's `environment` argument, and then the variables that the provider sets over it.
    variables: dict[str, str]
    overrides: dict[str, str]
    files: dict[str, str]
    programs: dict[str, str]
    work: Work
