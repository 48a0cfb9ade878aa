use super::*;

fn scope(deny: &[&str], allow_secrets: &[&str], writes: bool) -> Result<FileScope, String> {
    let owned =
        |patterns: &[&str]| patterns.iter().map(|pattern| pattern.to_string()).collect::<Vec<_>>();
    FileScope::new(&owned(deny), &owned(allow_secrets), 4, writes)
}

/// Both lists are separated by spaces.
#[track_caller]
fn splits(scope: &FileScope, served: &str, refused: &str, why: &str) {
    for path in served.split_whitespace() {
        assert_eq!(scope.check(path).as_deref(), Ok(path));
    }
    for path in refused.split_whitespace() {
        assert!(scope.check(path).is_err_and(|refusal| refusal.contains(why)), "{path}");
    }
}

#[test]
fn paths_are_normalised_or_refused() {
    let scope = scope(&[], &[], false).unwrap();
    for (path, normal) in
        [("", ""), (".", ""), ("./a//b/", "a/b"), ("a/b/../c", "a/c"), ("a/..", ""), ("..a", "..a")]
    {
        assert_eq!(scope.check(path).as_deref(), Ok(normal));
    }
    splits(&scope, "", ".. ../a a/../../b", "leaves");
    splits(&scope, "", r"/a //a C:\a c:/a", "absolute");
    splits(&scope, "", r"..\a", "backslash");
    splits(&scope, "", "a\0b a\u{1b}b", "control");
    splits(&scope, "a/b/c/d", "a/b/c/d/e", "deep");
    splits(&scope, "", &"a".repeat(5000), "longer");
}

#[test]
fn deny_patterns_are_read_as_in_gitignore() {
    let scope =
        scope(&["*.log", "Private/", "/top", "./docs/*.md", "x/**/z", "ÉTÉ"], &["*.log"], false)
            .unwrap();
    let refused =
        "a.log a/b/C.LOG a.log/b private a/PRIVATE/b top/a docs/a.md x/z x/y/y/z été a/../private";
    splits(&scope, "a.logs privateer a/top docs/a/b.md a/docs/b.md", refused, "denied");
    for pattern in ["[", "!keep", "", "/", "../a", r"a\b"] {
        assert!(self::scope(&[pattern], &[], false).is_err(), "{pattern}");
    }
}

#[test]
fn secrets_are_refused_unless_named() {
    let refused = ".env a/.ENV .env.local prod.env .env~ .envrc a.pem a.key a.key.bak id_rsa id_ed25519_work .ssh/config \
        a/.aws/x .netrc .npmrc credentials credentials.json .git-credentials .git/config .git/modules/a/config \
        .docker/config.json secrets.yaml";
    let served = "env key a.keys monkey environment.md config .git/HEAD credentials.rs secrets.md .gitignore";
    splits(&scope(&[], &[], false).unwrap(), served, refused, "secrets");
    splits(
        &scope(&[], &[".env.example", "fixtures"], false).unwrap(),
        "a/.env.example fixtures/a.pem",
        refused,
        "secrets",
    );
}

#[test]
fn nothing_is_written_in_git() {
    let scope = scope(&[], &["*"], true).unwrap();
    splits(
        &scope,
        ".gitignore .github/a a.git",
        ".git .git/hooks/pre-commit a/.GIT/config .git./a",
        "`.git`",
    );
}
