"""The one way to change course during a run: a trial sees episodes, and sets fields of the `Controls`."""
