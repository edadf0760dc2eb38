"""The `tinyharness` executable. A subcommand's module is imported only when it runs."""

import atexit
import gc
import importlib
import io
import sys
from types import ModuleType

import click

from protocol import __version__

# Under each heading of the help, the modules and their subcommands.
_SECTIONS = {
    "Work": {"attach": "attach", "run": "run", "editor": "acp", "one_shot": "print eval"},
    "Sessions": {
        "sessions": "new sessions show path diff verify command",
        "forks": "fork rewind",
        "inbox": "rename archive delete",
    },
    "Turns": {"turns": "send wait approve deny answer cancel release recover rerun commit"},
    "Files and branch": {
        "merging": "apply merge target update resolve",
        "worktrees": "undo redo abandon cleanup adopt relocate prepare",
    },
    "Background processes": {"processes": "processes stop-process"},
    "The past": {"insights": "recall why proposals"},
    "Settings and accounts": {
        "settings": "setup trust",
        "switching": "import models inherit",
        "profiles": "profile",
        "telegram": "telegram",
        "account": "login logout mcp usage",
        "completions": "completions",
    },
    "The service": {
        "service": "open serve start stop status kill-worker doctor collect demo",
        "background": "service logs",
    },
}
_MODULE_OF = {
    name: module
    for section in _SECTIONS.values()
    for module, names in section.items()
    for name in names.split()
}


def _imported(name: str) -> ModuleType:
    """An import makes many objects and hardly any garbage, so collecting would only slow the start."""
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_OF)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, modules in _SECTIONS.items():
            found = {name: self.get_command(ctx, name) for name in " ".join(modules.values()).split()}
            with formatter.section(heading):
                formatter.write_dl(
                    [(name, it.get_short_help_str(200)) for name, it in found.items() if it and not it.hidden]
                )

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand:
            raise click.NoSuchCommand(args[0], possibilities=_MODULE_OF, ctx=ctx) from None

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULE_OF:
            return None
        members = vars(_imported(f"ui.cli.{_MODULE_OF[cmd_name]}")).values()
        return next(
            member for member in members if isinstance(member, click.Command) and member.name == cmd_name
        )


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "-V", "--version", message="tinyharness %(version)s")
def tinyharness() -> None:
    """A coding agent that loses nothing and repeats nothing. With no command, it opens in the browser.

    \b
    -p, --print TEXT      Run one turn here and print its answer. A piped prompt does the same.
    --allow-tools, --yes  With that: run edits and offline commands without asking.
    -c, --continue        Take this project's latest session, in the terminal or for --print.
    --eval ID|FILE        Run one fixture in a copy. With either, --model chooses the model.
    """


def _with_subcommand(arguments: list[str]) -> list[str]:
    """Adds the subcommand that flags such as `--print` stand for, as SmallHarness spells them."""
    first = arguments[0].partition("=")[0] if arguments else "--json"
    if first.startswith("-") and any(argument.partition("=")[0] == "--eval" for argument in arguments):
        return ["eval", *arguments]
    if not first.startswith(
        ("-p", "--print", "-c", "--continue", "--allow-tools", "--yes", "--model", "--json")
    ):
        return arguments
    if any(argument.startswith(("-p", "--print")) for argument in arguments) or _is_piped_in():
        return ["print", *arguments]
    if {"-c", "--continue"} & set(arguments):
        return ["attach", *arguments]
    return ["open", *arguments] if arguments in ([], ["--json"]) else ["print", "--print=", *arguments]


def _is_piped_in() -> bool:
    given = sys.stdin.buffer if sys.stdin else None
    return isinstance(given, io.BufferedReader) and not given.isatty() and bool(given.peek())


def main() -> None:
    atexit.register(gc.freeze)  # Python's last collection would free only what the exit frees anyway.
    arguments = _with_subcommand(sys.argv[1:])
    try:
        sys.exit(tinyharness.main(arguments, "tinyharness", standalone_mode=False))
    except click.UsageError as error:
        if "--json" in arguments:
            from ui.cli.common import USAGE, refuse

            refuse("usage", error.format_message(), as_json=True, exit_code=USAGE)
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
