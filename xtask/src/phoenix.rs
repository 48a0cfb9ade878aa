//! Arize Phoenix, a backend for traces.

use std::io;

use crate::shell::{interop_tests, run, venv};

/// Phoenix does not start on later versions of the other two.
const PINS: &str =
    "arize-phoenix==20.26.1\nopentelemetry-sdk==1.45.2\nopentelemetry-exporter-otlp==1.45.2\n";
/// Its gRPC port listens on every interface, so its test gets a network that has only loopback.
const CONFINED: &str = r#"target.'cfg(all())'.runner = ['unshare', '-rn', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh']"#;

pub(crate) fn test() -> io::Result<()> {
    let program = venv("phoenix", PINS)?.join("phoenix");
    run(interop_tests()
        .args(["--config", CONFINED, "--", "phoenix::", "--nocapture"])
        .env("REMUDA_PHOENIX", program))
}
