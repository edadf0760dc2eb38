"""Everything that crosses a process boundary, and the pure fold from records to state."""

__version__ = "0.4.0"
