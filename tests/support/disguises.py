"""Instruments for what no setting can change."""


def grow_old(role):
    if role == "supervisor":
        from supervisor.api import machine

        machine.__version__ = "0.0.9"
