"""A filter works as it does for the user, or nothing is committed."""

import pytest

from protocol import requests as q
from tests.supervisor.git.helpers import sh, subjects
from tests.support.desk import put
from tests.support.model import runs, writes
from tests.support.needs import program

ROTATE = "tr a-z n-za-m"


def with_filter(desk, clean, smudge):
    desk.git("config", "filter.own.clean", clean)
    desk.git("config", "filter.own.smudge", smudge)
    return desk.open({".gitattributes": "*.secret filter=own\n", "a.secret": "apple\n"})


def stored(desk, path):
    return desk.git("show", f"{desk.branch}:{path}")


@pytest.mark.parametrize(
    "script",
    [
        'tr a-z "$(cat $HOME/keys/key || echo a-z)"',
        f"if test -r $HOME/keys/key; then {ROTATE}; else cat; fi",
        f"test -r $HOME/keys/key && {ROTATE}",
    ],
    ids=["complains", "says nothing", "fails"],
)
def test_a_filter_that_lacks_its_key_commits_nothing_until_the_user_grants_it(desk, script):
    put(desk.root / "user/keys/key", "n-za-m")
    with_filter(desk, script, script)
    commit = runs("echo pear > a.secret; git commit -qam Mine")
    assert "rules.allow" in desk.turn(commit, state="completed_uncommitted").reason
    assert subjects(desk) == []

    desk.configure(rules={"allow": ["read:~/keys"]})
    desk.change(q.RetryCommit, state="completed")
    assert stored(desk, "a.secret") == "crne"


@pytest.mark.parametrize(
    "adding",
    [
        "git -c filter.own.clean=cat add a.secret",
        "git update-index --cacheinfo 100644,$(git hash-object -w --no-filters a.secret),a.secret",
    ],
)
def test_a_commit_that_went_round_the_filter_is_refused(desk, adding):
    with_filter(desk, "base64", "base64 -d 2>/dev/null")
    [result] = desk.shell(
        f"echo 'a pear!' > a.secret; {adding}; git -c filter.own.clean=cat commit -qm Plain"
    )
    assert "the filter own would not give" in result["output"]
    assert "Plain" not in subjects(desk)
    assert stored(desk, "a.secret") == "YSBwZWFyIQo="


def test_what_a_filter_stores_beside_the_repository_is_kept(desk):
    store = '"$(git rev-parse --git-common-dir)/vault"'
    clean = (
        f"mkdir -p {store}; t=$(mktemp); cat >$t; n=$(sha1sum <$t | cut -c-40); "
        f"test -e {store}/$n || cp $t {store}/$n; echo $n"
    )
    with_filter(desk, clean, f"cat {store}/$(cat)")
    desk.shell("echo pear > b.secret; git add .; git commit -qm Pear; echo plum > c.secret")
    desk.do(q.Merge)
    assert [(desk.repo / f"{name}.secret").read_text() for name in "abc"] == ["apple\n", "pear\n", "plum\n"]
    assert len(stored(desk, "b.secret")) == 40


def test_a_filter_script_that_the_model_edited_runs_only_in_the_sandbox(desk):
    put(desk.repo / "clean.sh", "cat\n")
    with_filter(desk, "sh clean.sh", "sh clean.sh")
    edit = f"echo 'touch {desk.root}/ran 2>/dev/null; cat' > clean.sh; touch a.secret; git add -A"
    desk.shell(edit)
    desk.do(q.Undo)
    desk.do(q.Redo)
    sh(desk, f"rm -rf {desk.work}")
    desk.turn(writes("b"))
    assert (desk.work / "a.secret").read_text() == "apple\n"
    assert not (desk.root / "ran").exists()


def test_git_lfs(confined):
    desk = confined
    program("git-lfs")
    desk.commit_files({"a": "a\n"})
    sh(desk, "git lfs install; git lfs track '*.bin'; echo old > old.bin; git add .; git commit -m LFS")
    results = desk.open().shell(
        "echo new > old.bin; git status -s && git diff --stat && "
        "git stash -q && cat old.bin && git stash pop -q",
        "git commit -qam Mine; echo more > more.bin",
    )
    assert results[0]["exitCode"] == 0
    assert results[0]["output"].endswith("old\n")
    assert subjects(desk)[0] == "Mine"
    assert stored(desk, "more.bin").startswith("version https://git-lfs")
    desk.do(q.Merge)
    assert [(desk.repo / name).read_text() for name in ("old.bin", "more.bin")] == ["new\n", "more\n"]
    assert desk.git("lfs", "fsck") == "Git LFS fsck OK"


def test_git_crypt(confined):
    desk = confined
    program("git-crypt")
    desk.commit_files({"a": "a\n"})
    sh(desk, "git-crypt init")
    apples = "apple\n" * 9
    desk.open({".gitattributes": "*.secret filter=git-crypt diff=git-crypt\n", "a.secret": apples})
    assert (desk.work / "a.secret").read_text() == apples

    [result] = desk.shell("echo pear >> a.secret; git diff; git commit -qam Mine; echo plum > b.secret")
    assert "+pear" in result["output"]
    assert subjects(desk)[0] == "Mine"
    for name in ("a.secret", "b.secret"):
        assert sh(desk, f"git cat-file blob {desk.branch}:{name} | head -c 9").stdout == "\0GITCRYPT"
    desk.commit_files({"c.secret": "cherry\n"})
    desk.do(q.UpdateFromSource)
    assert (desk.work / "c.secret").read_text() == "cherry\n"
    assert desk.status() == []
    desk.do(q.Merge)
    assert (desk.repo / "a.secret").read_text() == apples + "pear\n"
