"""Where programs keep things in a home folder.

Each entry is a path from there, or a variable that names one.
"""

CREDENTIALS = (
    ".ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .pypirc .password-store .codex .claude "
    ".config/gh .config/gcloud .config/git/credentials .config/small-harness .local/share/opencode "
    ".config/opencode .local/share/keyrings .cargo/credentials .cargo/credentials.toml Library/Keychains"
)
"""No setting or grant opens these."""
CREDENTIAL_VARIABLES = (
    "GNUPGHOME PASSWORD_STORE_DIR GH_CONFIG_DIR DOCKER_CONFIG CLOUDSDK_CONFIG AZURE_CONFIG_DIR "
    "AWS_SHARED_CREDENTIALS_FILE GOOGLE_APPLICATION_CREDENTIALS KUBECONFIG NETRC"
)
"""The variables with which a user moves such credentials somewhere else."""

SHARED_FOLDERS = (
    *(".local", ".local/share", ".local/state", ".config", ".cache", ".var", ".var/app", "snap"),
    *("Desktop", "Documents", "Downloads", "Dropbox", "Music", "Pictures", "Public", "Videos"),
    *("Library", "Library/Application Support", "Library/Caches", "Library/Preferences"),
)
"""These hold the files of many programs, or the user's own, so none of them is any one toolchain's."""

DATA_FOLDERS = {
    "python python3": "$PYENV_ROOT .pyenv .python-version .local/lib Library/Python",
    "uv": "$UV_PYTHON_INSTALL_DIR .local/share/uv/python .local/share/uv/tools",
    "conda mamba micromamba": ".conda/envs .conda/environments.txt micromamba/envs .local/share/mamba/envs",
    "node": "$NVM_DIR .nvm .nvmrc .node-version .volta/tools .local/share/fnm .cache/node/corepack",
    "pnpm": ".local/share/pnpm/global .local/share/pnpm/.tools Library/pnpm/global",
    "bun": ".bun/install",
    "cargo rustup": "$RUSTUP_HOME .rustup .cargo/registry .cargo/git .cargo/env",
    "go": "$GOROOT go/pkg",
    "java": "$JAVA_HOME .m2/repository .m2/wrapper .gradle/caches .gradle/wrapper .gradle/jdks",
    "ruby": ".ruby-version .gem/ruby .local/share/gem/ruby .rvm/gems .rvm/rubies",
    "asdf mise": "$ASDF_DATA_DIR .asdf .tool-versions .local/share/mise .config/mise/config.toml",
    "dotnet": ".dotnet .nuget/packages",
    "ghc": ".ghcup .cabal/packages .cabal/store .stack/programs",
    "opam": ".opam",
    "elixir": ".mix/archives .hex/packages",
    "dart flutter": ".pub-cache/hosted .pub-cache/git",
    "julia": ".julia/artifacts .julia/compiled .julia/juliaup .julia/packages",
    "cc": "$SDKROOT",
    "git": ".config/husky .cache/pre-commit .cache/ms-playwright",
}
"""The folders to open, by the programs of which one must be on `PATH`."""

PACKAGE_CONFIGS = (
    ".npmrc .yarnrc .yarnrc.yml .bunfig.toml .config/pnpm/rc .config/pip/pip.conf .pip/pip.conf "
    ".config/uv/uv.toml .config/pypoetry/config.toml .config/pypoetry/auth.toml .condarc .mambarc "
    ".config/go/env .cargo/config .cargo/config.toml .m2/settings.xml .gradle/gradle.properties .gemrc "
    ".bundle/config .config/composer/auth.json .nuget/NuGet/NuGet.Config"
)
"""These can hold tokens, so they are only there for a command that may download."""

BUILD_SETTINGS = ".cargo/config .cargo/config.toml"
"""An offline build needs these too. It gets them if they hold no secret."""

CONFIGS_IN_A_TOOLCHAIN = (".condarc", "etc/npmrc", "pip.conf")
PACKAGE_RUNNERS = ("npx", "npm", "pnpm", "pnpx", "yarn", "bun", "bunx", "uv", "uvx", "pipx")
