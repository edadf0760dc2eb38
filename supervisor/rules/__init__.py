"""Decisions as pure functions from state to records. Nothing here touches a clock, disk or process."""
