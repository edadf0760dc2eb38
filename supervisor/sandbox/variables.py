"""Which of the user's environment variables a command gets without being asked for by name."""

import fnmatch
import re
from collections.abc import Mapping

from protocol.records import SessionCreated
from supervisor.base.secret_values import Secret, secrets_in
from supervisor.sandbox import environments

# None of these names a folder to write to, since that would be outside the sandbox.
_OF_TOOLCHAINS = """
    AR CC CXX FC LD CFLAGS CPPFLAGS CXXFLAGS FFLAGS LDFLAGS MAKEFLAGS CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH
    LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_* CMAKE_* VCPKG_ROOT SDKROOT DEVELOPER_DIR
    MACOSX_DEPLOYMENT_TARGET LIBCLANG_PATH OPENSSL_DIR CUDA_HOME CUDA_PATH CUDA_VISIBLE_DEVICES
    *_NUM_THREADS
    NIX_CFLAGS_* NIX_LDFLAGS* NIX_LD NIX_LD_LIBRARY_PATH NIX_CC* NIX_BINTOOLS* LOCALE_ARCHIVE LC_* LANGUAGE
    JAVA_HOME JAVA_HOME_* JAVA_OPTS JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS CLASSPATH MAVEN_HOME MAVEN_OPTS
    GRADLE_HOME GRADLE_OPTS SBT_OPTS KOTLIN_HOME GRAALVM_HOME SDKMAN_DIR ANDROID_HOME ANDROID_SDK_ROOT
    ANDROID_NDK_* FLUTTER_ROOT
    NODE_OPTIONS NODE_PATH NODE_ENV NODE_NO_WARNINGS NVM_DIR VOLTA_HOME BUN_INSTALL CHROME_BIN
    PYTHONPATH PYTHONHASHSEED PYTHONWARNINGS PYTHONUTF8 PYTHONIOENCODING PYTHONDEVMODE PYTEST_ADDOPTS MYPYPATH
    PYENV_ROOT PYENV_VERSION UV_PYTHON DJANGO_SETTINGS_MODULE FLASK_APP
    RUSTFLAGS RUSTDOCFLAGS RUST_BACKTRACE RUST_LOG RUST_MIN_STACK RUST_TEST_THREADS RUSTUP_HOME
    RUSTUP_TOOLCHAIN CARGO_BUILD_JOBS CARGO_BUILD_TARGET CARGO_INCREMENTAL CARGO_PROFILE_*
    CARGO_TARGET_*_LINKER
    GOROOT GOFLAGS GOOS GOARCH GOEXPERIMENT GOTOOLCHAIN GOPRIVATE GOPROXY GONOPROXY GOSUMDB GONOSUMDB CGO_*
    DOTNET_ROOT DOTNET_NOLOGO DOTNET_CLI_TELEMETRY_OPTOUT ASPNETCORE_ENVIRONMENT
    RUBYOPT RUBYLIB GEM_PATH RBENV_ROOT RBENV_VERSION RAILS_ENV PERL5LIB MIX_ENV ERL_AFLAGS R_HOME R_LIBS*
    ASDF_DATA_DIR ASDF_*_VERSION DO_NOT_TRACK SOURCE_DATE_EPOCH
"""
_IS_OF_A_TOOLCHAIN = re.compile("|".join(map(fnmatch.translate, _OF_TOOLCHAINS.split()))).match
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,199}")


def of_toolchains(environment: Mapping[str, str], origin: SessionCreated) -> dict[str, str]:
    """A value that holds a secret is left out. A search path into the checkout leads to the worktree."""
    found = {name: environment[name] for name in filter(_IS_OF_A_TOOLCHAIN, environment)}
    in_the_checkout = re.compile(rf"(?<![^:]){re.escape(origin.project)}(?![^:/])")
    return {
        name: in_the_checkout.sub(lambda _: origin.folder, value) if name.endswith(("PATH", "LIB")) else value
        for name, value in found.items()
        if not secrets_among({name: value})
    }


def secrets_among(variables: Mapping[str, str]) -> set[Secret]:
    secrets: set[Secret] = set()
    for name, value in variables.items():
        quoted = value.replace("\\", "\\\\").replace('"', '\\"')
        secrets |= secrets_in(f'{name}="{quoted}"')
        # The value may itself assign one, as `-Ddb.password=…` does.
        secrets |= secrets_in(value) if "=" in value else set()
    return secrets


def why_not_passable(name: str) -> str | None:
    if not _NAME.fullmatch(name):
        return "Give only a variable's name. Its value comes from your shell."
    is_ours = name in environments.ALWAYS_SET or name.startswith("GIT_")
    return f"TinyHarness sets {name} for each command." if is_ours else None
