"""The tools that a worker carries out itself. Commands are run by the supervisor, through a runner."""
