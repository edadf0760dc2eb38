"""Running a turn. Each package imports only later ones: loop, tools, model, hooks, commit, turn."""
