"""Which ignored files a build, an install or a test run makes again."""

import fnmatch
from collections.abc import Collection

_FOLDERS = (
    "node_modules bower_components vendor Pods .venv venv __pypackages__ .tox .nox .eggs *.egg-info "
    "__pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .import_linter_cache htmlcov coverage "
    "build _build dist out target obj cmake-build-* CMakeFiles DerivedData .build zig-out .zig-cache "
    ".gradle .dart_tool .stack-work dist-newstyle .cache .next .nuxt .svelte-kit .astro .angular .turbo "
    ".parcel-cache .vite .nyc_output .sass-cache .docusaurus"
)
_FILES = (
    "*.pyc *.pyo *.o *.a *.so *.dylib *.class *.tsbuildinfo .coverage .coverage.* .eslintcache "
    ".stylelintcache .pnp.cjs .pnp.loader.mjs .DS_Store Thumbs.db"
)
# A folder with one of these is a cache or a virtual environment, whatever its name.
TELLTALE_FILES = frozenset(("CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"))


def is_folder(name: str, children: Collection[str]) -> bool:
    return _matches(name, _FOLDERS) or not TELLTALE_FILES.isdisjoint(children)


def is_file(name: str) -> bool:
    return _matches(name, _FILES)


def _matches(name: str, patterns: str) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns.split())
