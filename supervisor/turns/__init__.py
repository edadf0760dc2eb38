"""Carrying out turns: the effects that the rules decide on."""
