//! The programs in `examples/`. Each ends by asserting what it set out to show.

macro_rules! examples {
    ($($name:ident: $path:literal,)*) => {
        $(#[path = $path] mod $name;)*

        const INCLUDED: &[&str] = &[$(stringify!($name)),*];

        $(#[test]
        fn $name() {
            $name::main().unwrap();
        })*
    };
}

examples! {
    durable: "../../../examples/durable.rs",
    from_file: "../../../examples/from_file.rs",
    rust_agents: "../../../examples/rust_agents.rs",
    service: "../../../examples/service.rs",
    typed_tools: "../../../examples/typed_tools.rs",
    web_service: "../../../examples/web_service.rs",
}

#[test]
fn every_example_is_run_here_and_known_to_cargo() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples");
    let names = std::fs::read_dir(&folder).unwrap().map(|file| file.unwrap().file_name());
    let mut programs: Vec<_> =
        names.filter_map(|name| Some(name.to_str()?.strip_suffix(".rs")?.to_owned())).collect();
    programs.sort();
    assert_eq!(programs, INCLUDED);
    let manifest = std::fs::read_to_string(folder.join("Cargo.toml")).unwrap();
    for name in programs {
        super::support::has(&manifest, &[&format!("path = \"{name}.rs\"")]);
    }
}
