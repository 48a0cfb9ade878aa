//! Makes a function of each block of Rust in `docs/`, for `snippets.rs` to compile.

use std::{env, error::Error, fmt::Write, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../docs");
    let mut functions = String::new();
    for entry in fs::read_dir("../docs")? {
        let path = entry?.path();
        let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".md"));
        let Some(name) = name.map(|name| name.replace('-', "_")) else { continue };
        for (nth, rest) in fs::read_to_string(&path)?.split("\n```rust\n").skip(1).enumerate() {
            let (block, _) = rest.split_once("\n```").ok_or("a block of Rust is not closed")?;
            let given = "team: Team, engine: Engine";
            writeln!(functions, "async fn {name}_{nth}({given}) -> Done {{\n{block}\nOk(()) }}")?;
        }
    }
    if functions.is_empty() {
        return Err("docs/ has no block of Rust".into());
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("snippets.rs"), functions)?)
}
