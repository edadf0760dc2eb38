"""Shorter waits, for a process under test."""


def shorten_the_wait_for_a_signature(role):
    if role == "supervisor":
        from supervisor.git import signing

        signing.SIGNING_SECONDS = 0.5


def shorten_the_time_that_workers_are_kept_ready(role):
    if role == "supervisor":
        from supervisor.processes import workers

        workers.KEPT_READY_SECONDS = 0.3
