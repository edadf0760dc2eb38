"""Shorter waits, for a process under test."""


def shorten_the_wait_for_a_signature(role):
    if role == "supervisor":
        from supervisor.git import signing

        signing.SIGNING_SECONDS = 0.5
