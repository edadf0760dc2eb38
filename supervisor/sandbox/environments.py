"""The environment variables of a confined program."""

import os
from pathlib import Path

from supervisor.git.program import IDENTITY_VARIABLES
from supervisor.git.worktree import Worktree
from supervisor.processes.children import inherit
from supervisor.processes.workers import NETWORK_VARIABLES

CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
)
_DOWNLOAD_VARIABLES = (*NETWORK_VARIABLES, *CERTIFICATE_VARIABLES, "PIP_INDEX_URL")
_TOOLCHAIN_VARIABLES = (
    "JAVA_HOME",
    "GOROOT",
    "RUSTUP_HOME",
    "PYENV_ROOT",
    "NVM_DIR",
    "ASDF_DATA_DIR",
    "SDKROOT",
)
_CACHES = {"XDG_CACHE_HOME": "", "npm_config_cache": "npm", "PNPM_HOME": "pnpm", "YARN_CACHE_FOLDER": "yarn"}
# These hold dependencies that work offline, so the user's store is read until a download makes our own.
_STORES = {
    "CARGO_HOME": ".cargo",
    "GOMODCACHE": "go/pkg/mod",
    "PRE_COMMIT_HOME": ".cache/pre-commit",
    "PLAYWRIGHT_BROWSERS_PATH": ".cache/ms-playwright",
}
_NON_INTERACTIVE = {
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": "false",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
}
_QUIET = {"TERM": "dumb", "NO_COLOR": "1", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
# The cache is another mount, so uv could not link to it, and would warn of that each time.
_COPYING = {"UV_LINK_MODE": "copy"}
# Python checks its bytecode by the source's size and whole second, so it could miss a quick edit.
# With none written, none can be stale. Installs compile their packages, which keeps imports fast.
_NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1", "UV_COMPILE_BYTECODE": "1"}
# Offline, npm would go on trying for over a minute. pip names the cause only when it tries again.
_FEW_RETRIES = {"npm_config_fetch_retries": "0", "PIP_RETRIES": "1", "CARGO_NET_RETRY": "0"}
ALWAYS_SET = frozenset(
    (
        "PATH",
        "HOME",
        "TMPDIR",
        "PWD",
        *_CACHES,
        *_STORES,
        *_NON_INTERACTIVE,
        *_QUIET,
        *_COPYING,
        *_NO_BYTECODE,
    )
)


def for_a_command(cache: Path, temporary: Path, search_path: str, *, network: bool) -> dict[str, str]:
    online = inherit(*_DOWNLOAD_VARIABLES) if network else {}
    found = inherit(*IDENTITY_VARIABLES, "GIT_CONFIG_GLOBAL")
    # A proxy or index URL with a password is left out.
    found |= {name: value for name, value in online.items() if "@" not in value}
    found |= {name: str(cache / folder) for name, folder in _CACHES.items()}
    for name, user_store in _users_stores().items():
        own_store = cache / name.lower()
        use_own = network or own_store.is_dir() or not user_store.is_dir()
        found[name] = str(own_store if use_own else user_store)
    own = {"TMPDIR": str(temporary), "PATH": search_path}
    return (
        found | _NON_INTERACTIVE | _QUIET | _COPYING | _NO_BYTECODE | ({} if network else _FEW_RETRIES) | own
    )


def for_an_integration(cache: Path, temporary: Path, search_path: str) -> dict[str, str]:
    found = inherit(*_DOWNLOAD_VARIABLES, *_TOOLCHAIN_VARIABLES)
    found |= {name: str(cache / folder) for name, folder in _CACHES.items()}
    return (
        found
        | _NO_BYTECODE
        | {"TMPDIR": str(temporary), "UV_TOOL_DIR": str(cache / "uv-tools"), "PATH": search_path}
    )


def package_stores() -> list[Path]:
    """Returns the user's package stores. Cargo's folder also holds settings, so only its packages count."""
    stores = _users_stores()
    cargo = stores.pop("CARGO_HOME")
    return [*stores.values(), cargo / "registry", cargo / "git"]


def _users_stores() -> dict[str, Path]:
    return {name: Path(os.environ.get(name) or Path.home() / usual) for name, usual in _STORES.items()}


def search_path_in(worktree: Worktree, user_path: str) -> str:
    """Maps the user's PATH into the worktree. The checkout's virtual environment would test the checkout."""
    project = worktree.origin.project
    folders = [str(worktree.path / ".venv/bin")] if (worktree.path / ".venv/pyvenv.cfg").is_file() else []
    for folder in map(Path, user_path.split(os.pathsep)):
        # Where the home folder is itself the project, what is in it is still the user's own.
        is_in_project = folder.is_relative_to(project) and not Path.home().is_relative_to(project)
        folders.append(str(worktree.path / folder.relative_to(project) if is_in_project else folder))
    return os.pathsep.join(folders)
