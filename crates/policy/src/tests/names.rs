use super::*;

#[test]
fn only_a_star_is_special() {
    for (pattern, text, expected) in [
        ("*", "", true),
        ("git.*", "git.status", true),
        ("git.*", "git_status", false),
        ("a*a", "a", false),
        ("*é*é", "éé", true),
        ("a?", "ab", false),
        ("Read", "read", false),
    ] {
        assert_eq!(Pattern::new(pattern).matches(text), expected, "{pattern} on {text}");
    }
    assert!(!Pattern::new(&format!("{}*b*", "*a".repeat(100))).matches(&"a".repeat(100_000)));
}

#[test]
fn hints_are_near_or_absent() {
    let names = ["tokens", "time", "tools", "to"];
    for (name, expected) in [
        ("tokns", Some("tokens")),
        ("TOOLS", Some("tools")),
        ("tiem", Some("time")),
        ("budget", None),
        ("", None),
    ] {
        assert_eq!(nearest(name, names), expected, "{name}");
    }
    let long = "a".repeat(1 << 20);
    assert_eq!((nearest(&long, [long.as_str()]), nearest("aaa", [long.as_str()])), (None, None));
}

#[test]
fn grants_are_sets() {
    let both = grants(&[1, 64, 700]).intersect(&grants(&[0, 1, 64, 699]));
    assert_eq!(both, grants(&[64, 1]));
    assert_eq!(both.iter().collect::<Vec<_>>(), [ToolId(1), ToolId(64)]);
    assert!(!both.contains(ToolId(u32::MAX)));
    assert_eq!(both.intersect(&grants(&[2])), Grants::default());
}
